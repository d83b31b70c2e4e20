"""Loops that Numba compiles. Only encoders import this, so an IRS needs no Numba.

A kernel is compiled as its module is imported, for the types in its annotations, and so never while a map waits.
Numba keeps the machine code on disk. It notices a change in a kernel's own file only, so after a change in a function
that a kernel of another file calls, delete the `__pycache__` folders.
"""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from shared.arrays import Complexes, Floats, Integers

Function = TypeVar("Function", bound=Callable[..., object])

single = np.float32  # a plain number in a kernel is a double, and would halve the speed of its loop


def _array(dtype: type, axes: int) -> object:
    return numba.types.Array(numba.from_dtype(dtype), axes, "C", readonly=True)


# A kernel's arguments: contiguous arrays with so many axes, of 32-bit numbers.
Floats1 = Annotated[Floats, _array(np.float32, 1)]
Floats2 = Annotated[Floats, _array(np.float32, 2)]
Floats3 = Annotated[Floats, _array(np.float32, 3)]
Complexes1 = Annotated[Complexes, _array(np.complex64, 1)]
Complexes2 = Annotated[Complexes, _array(np.complex64, 2)]
Complexes4 = Annotated[Complexes, _array(np.complex64, 4)]
Integers1 = Annotated[Integers, _array(np.int32, 1)]
Integers2 = Annotated[Integers, _array(np.int32, 2)]

# Sums may be reordered, which lets a loop work on many elements at once.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # they take time to compile
_SCALARS = {bool: numba.boolean, int: numba.int64, float: numba.float64}


def kernel(function: Function) -> Function:
    """For a function that Python calls."""
    hints = get_type_hints(function, include_extras=True)
    types = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for name, hint in hints.items() if name != "return")
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written to, so it is compiled at every start
        compiled.enable_caching()
    compiled.compile(types)
    compiled.disable_compile()
    if compiled.stats.cache_misses:
        _tell_of_the_wait()
    return cast(Function, compiled)


@cache
def _tell_of_the_wait() -> None:
    logging.getLogger("psilink").warning("compiling the encoders, which takes about 15 s the first time")


def kernel_part(function: Function) -> Function:
    """For a function that only kernels call."""
    return cast(Function, numba.njit(**_NO_WRAPPERS, **_OPTIONS)(function))


# The C library's functions take one number at a time. These polynomials are right to 1e-5, and take sixteen.
TERMS = 6


def _in_squares(function: Callable[[Floats], Floats], most: float) -> NDArray[np.float32]:
    """The coefficients, highest first, of a polynomial in x^2 that interpolates `function` up to x = `most`."""
    series = Chebyshev.interpolate(lambda square: function(np.sqrt(square)), TERMS - 1, [0, most**2])
    return np.array(series.convert(kind=Polynomial).coef[::-1], np.float32)


_COS = _in_squares(lambda turns: np.cos(math.tau * turns), 0.5)
_SIN = _in_squares(lambda turns: np.sin(math.tau * turns) / turns, 0.5)
_ARCTAN = _in_squares(lambda ratio: np.arctan(ratio) / ratio, 1.0)


@kernel_part
def cos_sin(angle_rad: single) -> tuple[single, single]:
    turns = angle_rad * single(1 / math.tau)
    turns -= np.rint(turns)
    cos, sin, square = single(0), single(0), turns * turns
    for term in range(TERMS):
        cos, sin = cos * square + _COS[term], sin * square + _SIN[term]
    return cos, sin * turns


@kernel_part
def arctan2(y: single, x: single) -> single:
    is_steep = abs(y) > abs(x)
    ratio = (abs(x) if is_steep else abs(y)) / ((abs(y) if is_steep else abs(x)) + single(1e-30))
    angle_rad = single(0)
    for term in range(TERMS):
        angle_rad = angle_rad * (ratio * ratio) + _ARCTAN[term]
    angle_rad = single(math.pi / 2) - angle_rad * ratio if is_steep else angle_rad * ratio
    angle_rad = single(math.pi) - angle_rad if x < 0 else angle_rad
    return -angle_rad if y < 0 else angle_rad


@kernel_part
def tanh(x: single) -> single:
    """Lambert's continued fraction, which is right to 1e-4."""
    x = single(4.97) if x > single(4.97) else single(-4.97) if x < single(-4.97) else x
    square = x * x
    above = single(135135) + square * (single(17325) + square * (single(378) + square))
    return x * above / (single(135135) + square * (single(62370) + square * (single(3150) + square * single(28))))
