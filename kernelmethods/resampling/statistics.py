"""A statistic of any kind as one function from a batch of resamples to a batch of values."""

import inspect
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np

from kernelmethods.base.deferred import in_float64, jax, jax_is_loaded
from kernelmethods.base.parallel import stop_if_asked
from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_choice
from kernelmethods.resampling.layout import Layout

_SORT_UP_TO = 512

_FAILURES = ArithmeticError, ValueError, KeyError  # singular, say, or a label is missing


def _mean(x: Floats) -> Floats:
    return np.asarray(np.einsum("...i->...", x) / x.shape[-1])


def _deviations(x: Floats) -> Floats:
    """Exactly 0 for equal values."""
    shifted = x - x[..., :1]
    return np.asarray(np.subtract(shifted, _mean(shifted)[..., None], out=shifted))


def _dot(x: Floats, y: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i->...", x, y))


def _std(x: Floats) -> Floats:
    deviations = _deviations(x)
    return np.sqrt(_dot(deviations, deviations) / (x.shape[-1] - 1))


def _median(x: Floats) -> Floats:
    """NumPy has vector code for sorting, and for partitioning at one place, but not at two."""
    size, middle = x.shape[-1], x.shape[-1] // 2
    ordered = np.sort(x) if size <= _SORT_UP_TO else np.partition(x, middle)
    if size % 2:
        return ordered[..., middle]
    below = ordered[..., middle - 1] if size <= _SORT_UP_TO else ordered[..., :middle].max(axis=-1)
    return np.asarray((below + ordered[..., middle]) / 2)


def _correlation(x: Floats, y: Floats) -> Floats:
    x, y = _deviations(x), _deviations(y)
    return np.asarray(np.clip(_dot(x, y) / np.sqrt(_dot(x, x)) / np.sqrt(_dot(y, y)), -1, 1))


def _error_of_mean(x: Floats) -> Floats:
    return np.asarray(_std(x) / np.sqrt(x.shape[-1]))


_NAMED: dict[str, Callable[..., Floats]] = {
    "mean": _mean, "median": _median, "std": _std, "correlation": _correlation,
}  # fmt: skip


class Statistic:
    """`estimate` is its value on the data."""

    def __init__(
        self, function: Any, layout: Layout, vectorized: bool | None, batch: int | None
    ) -> None:
        self.layout, self.batch, self.is_ours = layout, batch, isinstance(function, str)
        self.function, self.batch_is_last, self._traced = function, False, None
        if not callable(function):
            check_choice("statistic", function, _NAMED)
            self.function = _NAMED[function]
            if not layout.is_numeric:
                raise ValueError(
                    f"{function!r} needs numbers, and the data has text or categories. Pass only "
                    "its numeric columns."
                )
        self.kind = "named" if self.is_ours else _kind(function, layout, vectorized)
        data = [table.numbers.copy() for table in layout.tables]
        try:
            with np.errstate(all="ignore"):
                self.estimate = in_float64(self._first_look, data, vectorized)
        except Exception as error:
            raise ValueError(
                f"The statistic failed on the data itself, with {type(error).__name__}: {error}"
            ) from error
        if not (self.estimate.size and np.isfinite(self.estimate).all()):
            raise ValueError(
                f"The statistic must give finite numbers, but on the data it gives {self.estimate}."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "function": joblib.wrap_non_picklable_objects(self.function, False),
            "_traced": None,
        }

    def formula_for_error(self) -> "Statistic | None":
        """The standard error from one sample, where that is known."""
        if self.function is not _mean or any(len(t.strata) > 1 for t in self.layout.tables):
            return None
        error = object.__new__(Statistic)
        vars(error).update(vars(self), function=_error_of_mean)
        error.estimate = error._named([table.numbers for table in self.layout.tables])
        return error

    def _first_look(self, data: list[Floats], vectorized: bool | None) -> Floats:
        if self.is_ours:
            return self._named(data)
        value = (
            self._with_axis(data)
            if self.kind == "axis"
            else self.function(*self.layout.restored(data))
        )
        estimate = np.array(value, np.float64)
        if self.kind == "axis" and estimate.ndim:  # SciPy has the resamples last, NumPy first
            count = next(size for size in range(2, 99) if size not in estimate.shape)
            probe = self._with_axis([np.tile(table, (count, 1, 1)) for table in data])
            self.batch_is_last = np.shape(probe)[0] != count
        in_jax = jax_is_loaded() and any(isinstance(x, jax.Array) for x in jax.tree.leaves(value))
        if self.kind == "python" and in_jax and self.layout.is_numeric and vectorized is None:
            try:
                jax.eval_shape(self.function, *self.layout.arrays(data))
                self.kind = "jax"
            except (TypeError, IndexError, AttributeError):
                pass  # it uses JAX, but looks at values or names too
        return estimate

    def __call__(self, tables: list[Floats]) -> Floats:
        """Tables are (resamples, rows, columns). A resample on which it fails gets NaN."""
        count = len(tables[0])
        step = self.batch or count
        with np.errstate(all="ignore"):
            parts = [
                in_float64(self._values, [t[at : at + step] for t in tables])
                for at in range(0, count, step)
            ]
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if values.shape != (count, *self.estimate.shape):
            raise ValueError(
                f"The statistic gave shape {self.estimate.shape} on the data, but {values.shape} "
                f"on {count} resamples. If it ignores its axis argument, pass vectorized=False."
            )
        return values

    def _values(self, tables: list[Floats]) -> Floats:
        if self.is_ours:
            return self._named(tables)
        if self.kind == "python":
            return np.array([self._one(each) for each in zip(*tables, strict=True)], np.float64)
        if self.kind == "axis":
            try:
                values = np.asarray(self._with_axis(tables), np.float64)
            except _FAILURES:
                if len(tables[0]) == 1:
                    return np.full((1, *self.estimate.shape), np.nan)
                halves = zip(*(np.array_split(table, 2) for table in tables), strict=True)
                return np.concatenate([self._values(list(half)) for half in halves])
            return np.moveaxis(values, -1, 0) if self.batch_is_last else values
        traced = self._traced = self._traced or _vmapped(self.function)
        return np.asarray(traced(*self.layout.arrays(tables)), np.float64)

    def _one(self, tables: Any) -> Any:
        stop_if_asked()
        layout = self.layout
        try:
            return self.function(*(layout.arrays if layout.is_plain else layout.restored)(tables))
        except _FAILURES:
            return np.full(self.estimate.shape, np.nan)

    def _with_axis(self, tables: list[Floats]) -> Any:
        flat = self.layout.arguments[0].is_flat
        return self.function(*self.layout.arrays(tables), axis=-1 if flat else -2)

    def _named(self, tables: list[Floats]) -> Floats:
        """Of each column, or for a correlation of the two."""
        columns = [table[..., j] for table in tables for j in range(table.shape[-1])]
        if self.function is _correlation:
            if len(columns) != 2 or len(tables) != 1:
                raise ValueError(f"a correlation needs 2 paired columns; got {len(columns)}.")
            return _correlation(*columns)
        values = [self.function(column) for column in columns]
        return (
            values[0]
            if len(values) == 1 and self.layout.arguments[0].is_flat
            else np.stack(values, -1)
        )


def _vmapped(function: Any) -> Any:
    return jax.jit(jax.vmap(lambda *arguments: jax.numpy.asarray(function(*arguments))))


def _kind(function: Any, layout: Layout, vectorized: bool | None) -> str:
    alike = len({argument.is_flat for argument in layout.arguments}) == 1
    numeric = all(values is None for argument in layout.arguments for values in argument.values)
    if vectorized is None and str(getattr(function, "__module__", "")).startswith("pandas"):
        return "python"  # its axis is a table's
    if vectorized and not (alike and numeric):
        raise ValueError("vectorized=True needs numbers, in samples that are all 1-D or all 2-D.")
    if vectorized is None:
        try:
            vectorized = alike and numeric and "axis" in inspect.signature(function).parameters
        except (TypeError, ValueError):
            vectorized = False
    return "axis" if vectorized else "python"
