"""Array types. Docstrings give shapes: N maps, H rows, W columns, M = H*W elements, k symbols."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

States = NDArray[np.uint8]
Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Integers = NDArray[np.integer[Any]]
Symbols = NDArray[Any]  # float32; or, on the digital channel, uint8 bits
Flags = NDArray[np.bool_]
Requested = NDArray[Any]  # maps as a user asks for them: uint8 states or, for a board, float32 ideal phases in radians
