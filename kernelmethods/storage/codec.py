"""Objects as JSON that points to arrays, and back. All but plain values are {kind: content}."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from kernelmethods.expansion import Expansion
from kernelmethods.kernels import Kernel
from kernelmethods.storage import registry

_SPARSE = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}
_CONTAINERS = {"tuple": tuple, "set": set}


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if type(value) is list:
            return [self.encode(item, f"{where}[{at}]") for at, item in enumerate(value)]
        if type(value) is np.ndarray and value.dtype.kind in "biufUSMm":
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.arrays)
                self.arrays.append(value)
            return {"array": self._numbers[id(value)]}
        if type(value) is dict:
            pairs = (
                (self.encode(k, where), self.encode(v, f"{where}[{k!r}]")) for k, v in value.items()
            )
            return {"dict": [list(pair) for pair in pairs]}
        if name := registry.name_of(type(value)) if not isinstance(value, np.generic) else None:
            state = {key: self.encode(v, f"{where}.{key}") for key, v in _state(value).items()}
            return {"object": [name, state]}
        if (found := _taken_apart(value)) is None:
            raise TypeError(
                f"{where} cannot be saved: it is {value!r:.100}, and a model file holds only this "
                "package's models and scikit-learn's usual steps. Use pickle for this one."
            )
        return {found[0]: self.encode(found[1], where)}


def _state(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return dict(value._asdict())  # type: ignore[attr-defined]
    if isinstance(value, Kernel):
        return value.get_params(deep=False)
    return (
        {k: v for k, v in value.__getstate__().items() if k != "_sklearn_version"}
        if vars(value)
        else {}
    )


def _taken_apart(value: Any) -> tuple[str, Any] | None:
    if type(value) in _CONTAINERS.values():
        return type(value).__name__, list(value)
    if isinstance(value, slice | range):
        return type(value).__name__, [value.start, value.stop, value.step]
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return "scalar", [
            value.dtype.str,
            float(value) if value.dtype.kind == "f" else value.item(),
        ]
    if isinstance(value, np.dtype) and value.fields is None:
        return "dtype", value.str
    if type(value) is np.ndarray:
        return (
            ("objects", [list(value.shape), list(value.flat)]) if value.dtype.kind == "O" else None
        )
    if type(value) in _SPARSE.values():
        return "sparse", [
            type(value).__name__,
            list(value.shape),
            value.data,
            value.indices,
            value.indptr,
        ]
    if isinstance(value, pd.DataFrame):
        columns = [np.asarray(column) for _, column in value.items()]
        return "table", [list(value.columns), columns, list(value.index), value.index.name]
    if isinstance(value, pd.Index | pd.Series) or hasattr(value, "__dlpack__"):
        return "same", np.array(value)
    if isinstance(value, os.PathLike):
        return "same", os.fspath(value)
    if isinstance(value, np.random.RandomState):
        return "random_state", list(value.get_state())
    family = getattr(getattr(value, "dist", None), "name", None)
    if isinstance(family, str) and type(getattr(stats, family, None)) is type(value.dist):
        return "distribution", [family, list(value.args), value.kwds]
    return ("name", name) if (name := registry.name_of(value)) else None


class Decoder:
    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self._read_array, self._arrays = read_array, dict[int, np.ndarray]()

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "array":
            if content not in self._arrays:
                self._arrays[content] = self._read_array(content)
            return self._arrays[content]
        if kind == "object":
            name, state = content
            return _built(registry.class_named(name), {k: self.decode(v) for k, v in state.items()})
        return _BUILDERS[kind](self.decode(content))


def _built(cls: Any, state: dict[str, Any]) -> Any:
    if issubclass(cls, tuple | Kernel | Expansion):
        return cls(**state)
    built = object.__new__(cls)
    vars(built).update(state)
    return built


def _objects(content: list[Any]) -> np.ndarray:
    shape, items = content
    return np.fromiter(items, object, len(items)).reshape(shape)


def _sparse(content: list[Any]) -> Any:
    name, shape, *parts = content
    matrix = _SPARSE[name](tuple(parts), tuple(shape))
    matrix.check_format(full_check=True)  # compiled code trusts the indices
    return matrix


def _table(content: list[Any]) -> pd.DataFrame:
    names, columns, index, index_name = content
    table = pd.DataFrame(dict(enumerate(columns)), pd.Index(index, name=index_name))
    return table.set_axis(names, axis=1)


def _scalar(content: list[Any]) -> Any:
    if (dtype := np.dtype(content[0])).kind not in "biufU":
        raise ValueError(f"{dtype} is not a scalar's type")
    return dtype.type(content[1])


def _random_state(state: list[Any]) -> np.random.RandomState:
    restored = np.random.RandomState(0)
    restored.set_state(tuple(state))
    return restored


def _distribution(content: list[Any]) -> Any:
    name, args, kwds = content
    if not isinstance(family := getattr(stats, name), stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"{name!r} is not a distribution")
    return family(*args, **kwds)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    **_CONTAINERS,
    "dict": dict,
    "float": float,
    "same": lambda value: value,
    "slice": lambda ends: slice(*ends),
    "range": lambda ends: range(*ends),
    "scalar": _scalar,
    "dtype": np.dtype,
    "objects": _objects,
    "sparse": _sparse,
    "table": _table,
    "random_state": _random_state,
    "distribution": _distribution,
    "name": registry.value_named,
}
