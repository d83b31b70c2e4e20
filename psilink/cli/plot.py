"""`psilink plot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shared.errors import InputError


def plot(
    files: Annotated[list[Path], Argument(help="Result files.")],
    out: Annotated[Path, Option(help="The picture.")],
    x: Annotated[str, Option(help="symbols, rate, elements or snr_db.")] = "symbols",
    y: Annotated[str, Option(help="A score, such as nmse_db or power_loss_db.")] = "gain_loss_db",
    where: Annotated[list[str] | None, Option(metavar="FIELD=VALUE", help="Keep only such points.")] = None,
    title: Annotated[str, Option(help="Above the panels.")] = "",
    width: Annotated[float | None, Option(metavar="INCHES", help="Default: 3.5 for a PDF or SVG.")] = None,
) -> None:
    """Draw result files."""
    from psilink.lab.plot import plot_points
    from psilink.lab.results import Results
    from psilink.picture import check_picture_output

    check_picture_output(out)
    points = [point for file in files for point in Results.read(file).points]
    for field, _, wanted in (each.partition("=") for each in where or ()):
        points = [point for point in points if str(getattr(point, field, None)) in (wanted, f"{wanted}.0")]
        if not points:
            raise InputError(f"no point has {field}={wanted}")
    plot_points(points, x, y, out, title, width)
