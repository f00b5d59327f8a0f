"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Matrix: TypeAlias = Any  # a NumPy array or a SciPy CSR matrix
Data: TypeAlias = Any  # whatever a user passes: NumPy, JAX, pandas, a list or SciPy sparse
