"""A driver from the words after --surface."""

from irs_decoder.drivers.base import SurfaceDriver
from irs_decoder.drivers.virtual import VirtualSurface
from shared.errors import InputError
from shared.plugins import load_object
from shared.surface import Surface, parse_shape


def make_driver(words: str) -> SurfaceDriver:
    """`virtual`, `virtual:HxW:BITS`, `opensourceris:PORT`, `openris[-dual]:HOST`, or `module:Class[:ARGUMENT]`."""
    kind, _, rest = words.partition(":")
    first, _, second = rest.partition(":")
    if words == "virtual":
        return VirtualSurface()
    if kind == "virtual" and second.isdecimal():
        return VirtualSurface(Surface(*parse_shape(first), int(second)))
    if kind == "opensourceris" and rest:
        from irs_decoder.drivers.opensourceris import OpenSourceRis

        return OpenSourceRis(rest)
    if kind in ("openris", "openris-dual") and rest:
        from irs_decoder.drivers.openris import OpenRis

        return OpenRis(rest, is_dual=kind != "openris")
    if kind in ("virtual", "opensourceris") or not rest:
        kinds = "virtual, virtual:HxW:BITS, opensourceris:PORT, openris:HOST or module:Class"
        raise InputError(f"a surface is {kinds}, not {words!r}")
    driver_class = load_object(f"{kind}:{first}")
    driver = driver_class(second) if second else driver_class()
    if not isinstance(driver, SurfaceDriver):
        raise InputError(f"{kind}:{first} must be a subclass of irs_decoder.drivers.base.SurfaceDriver")
    return driver
