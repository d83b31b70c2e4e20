"""The manual: its links lead somewhere, and its tutorial runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_tutorial_runs_and_gives_about_what_it_says(psilink, ports, monkeypatch):
    page, address = ROOT / "docs/tutorial.md", f"127.0.0.1:{ports.bs}"
    monkeypatch.setenv("PSILINK_BS", address)
    runs = [psilink(line.removeprefix("psilink ")) for block in blocks(page, "sh") for line in block.splitlines()]
    assert [run.returncode for run in runs] == [0] * len(runs)
    symbols = [float(x) for run in runs for x in re.findall(r"symbols a map +([\d.]+)", run.stdout)]
    assert symbols == pytest.approx([46.6, 110, 26, 43, 3.5, 46.6], rel=0.2)
    (program,), names = blocks(page, "python"), {}
    exec(program.replace("Client()", f"Client({address!r})"), names)
    assert names["delivery"].states.shape == (1, 16, 16)
