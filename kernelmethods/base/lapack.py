"""SciPy's BLAS and LAPACK for compiled code: in place, and with a status instead of an exception.

numba's own `cholesky` copies, leaks when it raises, and has no triangular solve to go with it.
SciPy's Python wrappers hold the GIL, so that folds could not be factorised side by side.
"""

from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from kernelmethods.base.compiling import compiled, internal
from kernelmethods.base.types import Floats


def _routine(library: str, name: str, arguments: int) -> Any:
    """Linked by name, since numba cannot cache code that holds an address."""
    symbol = f"kernelmethods_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * arguments))


_potrf = _routine("lapack", "dpotrf", 5)
_sytrd = _routine("lapack", "dsytrd", 10)
_trsv = _routine("blas", "dtrsv", 8)
_LOWER, _PLAIN, _TRANSPOSED = b"LNT"


@compiled
def cholesky(matrix: Floats) -> int:
    """Overwrites the upper triangle with U, where matrix = UᵀU. 0 if there is no such U."""
    args = np.empty(3, np.int32)  # Fortran takes every argument by address
    args[0], args[1] = _LOWER, len(matrix)
    _potrf(args.ctypes, args[1:].ctypes, matrix.ctypes, args[1:].ctypes, args[2:].ctypes)
    return int(args[2] == 0)


@compiled
def tridiagonalise(matrix: Floats, middle: Floats, side: Floats, scales: Floats) -> None:
    """dsytrd on the upper triangle, which is Fortran's lower one."""
    args, work = np.empty(4, np.int32), np.empty(64 * len(matrix))
    args[0], args[1], args[2] = _LOWER, len(matrix), len(work)
    _sytrd(
        args.ctypes, args[1:].ctypes, matrix.ctypes, args[1:].ctypes, middle.ctypes, side.ctypes,
        scales.ctypes, work.ctypes, args[2:].ctypes, args[3:].ctypes,
    )  # fmt: skip


@internal
def solve_triangular(U: Floats, x: Floats, transposed: bool, start: int) -> None:
    """Overwrites x[start:] with its product with the inverse of U[start:, start:], or of Uᵀ's."""
    args = np.empty(6, np.int32)
    args[0], args[1], args[2] = _LOWER, _PLAIN if transposed else _TRANSPOSED, _PLAIN
    args[3], args[4], args[5] = len(x) - start, len(U), 1
    _trsv(
        args.ctypes, args[1:].ctypes, args[2:].ctypes, args[3:].ctypes,
        U[start, start:].ctypes, args[4:].ctypes, x[start:].ctypes, args[5:].ctypes,
    )  # fmt: skip
