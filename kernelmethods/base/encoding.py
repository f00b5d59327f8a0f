"""Parameters and data as plain values that are equal exactly when their contents are.

Checkpoints hold these, so they depend on no address or version of this package. Only an object of
an unknown kind is hashed through its pickle.
"""

import dis
import functools
import hashlib
import inspect
import json
import types
from collections.abc import Collection, Hashable, Mapping
from numbers import Integral, Real
from typing import Any

import joblib
import numpy as np
from scipy import sparse

_DEEPEST = 24
_PLAIN = (Real, str, tuple, list, dict, np.ndarray)


def identity(value: Any) -> Hashable:
    """A key for a dict, quick for the usual values."""
    if value is None or isinstance(value, str | float):
        return value
    if isinstance(value, types.FunctionType):
        return value
    return (type(value).__name__, value) if isinstance(value, int) else (as_text(value),)


def as_text(value: Any) -> str:
    return json.dumps(_encode(value, 0), sort_keys=True)


def digest(value: Any) -> str:
    return hashlib.sha256(as_text(value).encode()).hexdigest()


def _encode(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    inner = functools.partial(_encode, depth=depth + 1)
    if depth > _DEEPEST:  # an object that refers to itself
        return joblib.hash(value)
    if isinstance(value, Mapping):
        return {k if isinstance(k, str) else as_text(k): inner(v) for k, v in value.items()}
    if isinstance(value, list | tuple | range):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(as_text, value))
    if isinstance(value, type | types.BuiltinFunctionType | np.ufunc):
        return {"name": value.__name__}
    if (parts := _parts(value)) is None:
        return joblib.hash(value)
    return [type(value).__name__ if hasattr(value, "get_params") else "", inner(parts)]


def _parts(value: Any) -> Any:
    """What an object is made of, or None if that cannot be seen."""
    if hasattr(value, "get_params"):
        return changed_params(value)
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        return [[str(name), np.asarray(column)] for name, column in value.items()]
    if hasattr(value, "__array__"):
        return _array_parts(np.asarray(value))
    if hasattr(value, "ppf") and hasattr(value, "dist"):
        return [value.dist.name, value.args, value.kwds]
    if isinstance(value, types.FunctionType):
        return _function_parts(value)
    if isinstance(value, types.CodeType):
        return [value.co_code.hex(), value.co_consts, value.co_names]
    if isinstance(value, types.MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.ModuleType):
        return value.__name__
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    return [type(value).__name__, vars(value)] if getattr(value, "__dict__", None) else None


def _function_parts(function: types.FunctionType) -> list[Any]:
    """A library's by its name. A user's by its code and the values that it reads but never sets."""
    code = function.__code__
    if "site-packages" in code.co_filename and "<" not in function.__qualname__:
        return [function.__qualname__]
    steps = list(dis.get_instructions(code))
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    logs = {"append", "add", "update"} & {*code.co_names} or any(
        s.opname == "STORE_SUBSCR" for s in steps
    )
    outer = {name: function.__globals__.get(name) for name in code.co_names}
    outer = {name: item for name, item in outer.items() if isinstance(item, _PLAIN)}
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    read = {
        name: item
        for name, item in (*outer.items(), *zip(code.co_freevars, cells, strict=True))
        if name not in written
        and item is not function
        and not (logs and isinstance(item, list | dict | set))
    }
    return [function.__qualname__, code, function.__defaults__, function.__kwdefaults__, read]


def changed_params(model: Any, without: Collection[str] = ()) -> dict[str, Any]:
    """Defaults are left out, so that a parameter added by a later release changes nothing."""
    declared = inspect.signature(type(model).__init__).parameters
    return {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in without
        and not (name in declared and _is_default(value, declared[name].default))
    }


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (np.isscalar(value) and np.isscalar(default) and value == default)


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.kind in "iub":
        content = np.ascontiguousarray(array, "<i8").tobytes()
    elif array.dtype.kind == "f":
        content = np.ascontiguousarray(array, "<f8").tobytes()
    else:
        content = as_text(array.ravel().tolist()).encode()
    return [array.shape, hashlib.sha256(content).hexdigest()]
