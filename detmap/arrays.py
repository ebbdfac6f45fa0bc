"""Names for the kinds of NumPy array that columns are made of. `views.pxd` has the kernels' side."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bits = NDArray[np.uint16]
Bytes = NDArray[np.uint8]
