"""What a kernel is, and the ways to combine kernels."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Iterable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from kernelmethods import tiles
from kernelmethods.base.deferred import is_traced, is_tracer, jax, jnp, when_jax_loads
from kernelmethods.base.memory import check_fits_memory
from kernelmethods.base.types import Data
from kernelmethods.base.validation import as_matrix, check_number, dense
from kernelmethods.pairwise import Quantity
from kernelmethods.tiles.program import Structure


@typing.dataclass_transform(frozen_default=True)
class Kernel:
    """A kernel is its fields and one formula: the `profile` of a pairwise `quantity`.

    >>> from kernelmethods.pairwise import SquaredDistance
    >>> class Cauchy(Kernel):
    ...     gamma: float = 1.0
    ...     quantity = SquaredDistance()
    ...     def profile(self, squared_distance):
    ...         return 1 / (1 + self.gamma * squared_distance)
    >>> Cauchy(gamma=3)([[0.0]], [[1.0]])
    array([[0.25]])

    A subclass becomes an immutable JAX pytree. Its fields are the leaves, apart from those named
    in `static`, which may steer the formula with ordinary Python.
    """

    quantity: ClassVar[Quantity]
    static: ClassVar[tuple[str, ...]] = ()
    _names: ClassVar[tuple[str, ...]] = ()
    _precedence: ClassVar[int] = 3  # for brackets in the repr
    __array_ufunc__ = None  # so that a NumPy number times a kernel reaches __rmul__

    def __init_subclass__(cls) -> None:
        dataclass: Any = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        cls._names = tuple(field.name for field in dataclasses.fields(dataclass))
        methods = cls._flatten_with_keys, cls._unflatten, cls._flatten
        when_jax_loads(lambda jax: jax.tree_util.register_pytree_with_keys(cls, *methods))

    def __post_init__(self) -> None:
        for name in self._names:
            if name not in self.static:
                vars(self)[name] = _as_parameter(name, getattr(self, name))
        if not is_traced(self):
            self.check()

    def profile(self, *values: Any) -> Any:
        """The formula, in `jax.numpy`, element by element, with one argument for each quantity."""
        raise NotImplementedError(f"{type(self).__name__} must define profile(self, quantity).")

    def quantities(self) -> tuple[Quantity, ...]:
        """Override this where the formula needs several, or one that depends on the fields."""
        return (self.quantity,)

    def may_be_indefinite(self) -> bool:
        """Then a solver's answer can depend on its start, and warm starts are not used."""
        parts = self.get_params(deep=False).values()
        return any(part.may_be_indefinite() for part in parts if isinstance(part, Kernel))

    def check(self, features: int | None = None) -> None:
        """Raises a ValueError if a field is invalid, or does not suit so many features."""

    def __call__(self, X: Data, Y: Data = None) -> Any:
        """The Gram matrix: NumPy float64, or inside a JAX transformation the caller's precision."""
        if is_traced(self, X, Y):
            X, Y = self._traced_inputs(X, X if Y is None else Y)
            return self._traced_profile(quantity.between(X, Y) for quantity in self.quantities())
        X = as_matrix(X)
        Y = X if Y is None else as_matrix(Y, "Y")
        self._check_shapes(X, Y)
        rows, columns = X.shape[0], Y.shape[0]
        check_fits_memory(
            rows * columns,
            f"A Gram matrix of {rows:,} x {columns:,}",
            "Give the kernel itself to the estimator, which needs no matrix.",
        )
        engine, embed = tiles.prepare(self, sparse.csr_array(Y) if sparse.issparse(X) else Y)
        left, out = embed(X), np.empty((rows, columns))
        right = tiles.Columns(left if Y is X else embed(Y), np.arange(columns))
        engine.fill(left, np.arange(rows), right, out)
        return out

    def diag(self, X: Data) -> Any:
        """The diagonal of `self(X)`, in time linear in the rows."""
        if is_traced(self, X):
            X, _ = self._traced_inputs(X, X)
            return self._traced_profile(quantity.with_itself(X) for quantity in self.quantities())
        X = as_matrix(X)
        self.check(X.shape[1])
        engine, embed = tiles.prepare(self, X)
        return engine.diagonal(embed(X))

    def _traced_inputs(self, X: Data, Y: Data) -> tuple[jax.Array, jax.Array]:
        X, Y = (jnp.asarray(dense(A)) for A in (X, Y))
        self._check_shapes(X, Y)
        with jax.numpy_dtype_promotion("standard"):
            dtype = jnp.result_type(float, X, Y)
        return X.astype(dtype), Y.astype(dtype)

    def _traced_profile(self, quantities: Iterable[jax.Array]) -> jax.Array:
        values = list(quantities)
        kernel = jax.tree.map(lambda leaf: jnp.asarray(leaf, values[0].dtype), self)
        return jnp.broadcast_to(kernel.profile(*values), values[0].shape)

    def _check_shapes(self, X: Any, Y: Any) -> None:
        if X.ndim != 2 or Y.ndim != 2 or X.shape[1] != Y.shape[1]:
            raise ValueError(
                "X and Y must be 2-D, (rows, features), with the same features; "
                f"got shapes {X.shape} and {Y.shape}."
            )
        self.check(X.shape[1])

    def __add__(self, other: Kernel) -> Kernel:
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: Any) -> Kernel:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, other: Any) -> Kernel:
        return Product(self, other) if isinstance(other, Kernel) else Scaled(other, self)

    __rmul__ = __mul__

    def on(self, columns: Any) -> Kernel:
        """This kernel on some columns only, given by position."""
        positions = np.atleast_1d(columns)
        if positions.ndim != 1 or positions.dtype.kind not in "iu" or not positions.size:
            raise ValueError(
                f"columns must be one or more positions, as in [0, 2]; got {columns!r}."
            )
        return OnColumns(self, tuple(positions.tolist()))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {name: getattr(self, name) for name in self._names}
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def replace(self, **changes: Any) -> Self:
        """A copy with other values. Parts are named as in `get_params`: `k1__gamma`."""
        params = self.get_params(deep=False)
        for path in sorted(changes, key=len):
            name, _, rest = path.partition("__")
            if name not in params or (rest and not isinstance(params[name], Kernel)):
                known = ", ".join(self.get_params()) or "none"
                raise ValueError(f"{self!r} has no parameter {path!r}. Its parameters: {known}.")
            params[name] = params[name].replace(**{rest: changes[path]}) if rest else changes[path]
        return type(self)(**params)

    def __sklearn_clone__(self) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kernel) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        structure = Structure.of(self, leaves := list[Any]())
        return structure, *(number for leaf in leaves for number in np.ravel(leaf).tolist())

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={_show(getattr(self, name))}" for name in self._names)
        return f"{type(self).__name__}({fields})"

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        leaves = [getattr(self, name) for name in self._names if name not in self.static]
        return leaves, tuple(getattr(self, name) for name in self.static)

    def _flatten_with_keys(self) -> tuple[list[Any], tuple[Any, ...]]:
        keys = [jax.tree_util.GetAttrKey(name) for name in self._names if name not in self.static]
        leaves, static = self._flatten()
        return list(zip(keys, leaves, strict=True)), static

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], leaves: Iterable[Any]) -> Self:
        kernel = object.__new__(cls)  # JAX passes gradients and placeholders, which fail checks
        vars(kernel).update(zip(cls.static, static, strict=True))
        names = (name for name in cls._names if name not in cls.static)
        vars(kernel).update(zip(names, leaves, strict=True))
        return kernel


def _as_parameter(name: str, value: Any) -> Any:
    """A float or a read-only array of them, so that a kernel cannot change and has gradients."""
    if isinstance(value, float | Real):
        return float(value)
    if isinstance(value, Kernel) or is_tracer(value):
        return value
    if is_traced(value):
        return jnp.asarray(value)
    array = np.asarray(value)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"A kernel's {name} must be a number or numbers; got {name}={value!r}.")
    array = array.astype(np.float64)
    array.flags.writeable = False
    return array if array.ndim else float(array)


def check_parameter(name: str, value: Any, features: Any = False, **limits: Any) -> None:
    """`features` is False for a single number; otherwise one for each feature is allowed too."""
    shape = getattr(value, "shape", ())
    if shape and (features is False or len(shape) > 1 or features not in (None, shape[0])):
        many = (
            "" if features is False else f", or one for each of the {features or 'data'} features"
        )
        raise ValueError(f"{name} must be one number{many}; got shape {shape}.")
    if not is_tracer(value):
        for number in np.ravel(value).tolist():
            check_number(name, number, **limits)


def _show(value: Any) -> str:
    if is_tracer(value) or not (isinstance(value, float) or hasattr(value, "__array__")):
        return repr(value)
    formatter: Any = {"float_kind": "{:.6g}".format}
    return np.array2string(
        np.asarray(value), 1000, separator=", ", threshold=8, formatter=formatter
    )


def _bracketed(kernel: Kernel, precedence: int) -> str:
    return repr(kernel) if getattr(kernel, "_precedence", 3) >= precedence else f"({kernel!r})"


class _Pair(Kernel):
    k1: Kernel
    k2: Kernel

    def quantities(self) -> tuple[Quantity, ...]:
        return self.k1.quantities() + self.k2.quantities()

    def check(self, features: int | None = None) -> None:
        self.k1.check(features)
        self.k2.check(features)

    def _profiles(self, values: tuple[Any, ...]) -> tuple[Any, Any]:
        split = len(self.k1.quantities())
        return self.k1.profile(*values[:split]), self.k2.profile(*values[split:])


class Sum(_Pair):
    """k1 + k2"""

    _precedence = 1

    def profile(self, *values: Any) -> Any:
        first, second = self._profiles(values)
        return first + second

    def __repr__(self) -> str:
        return f"{self.k1!r} + {_bracketed(self.k2, 2)}"


class Product(_Pair):
    """k1 * k2"""

    _precedence = 2

    def profile(self, *values: Any) -> Any:
        first, second = self._profiles(values)
        return first * second

    def __repr__(self) -> str:
        return f"{_bracketed(self.k1, 2)} * {_bracketed(self.k2, 3)}"


class Scaled(Kernel):
    """weight * kernel"""

    weight: float
    kernel: Kernel
    _precedence = 2

    def quantities(self) -> tuple[Quantity, ...]:
        return self.kernel.quantities()

    def profile(self, *values: Any) -> Any:
        return self.weight * self.kernel.profile(*values)

    def check(self, features: int | None = None) -> None:
        check_parameter("weight", self.weight, at_least=0)
        self.kernel.check(features)

    def __repr__(self) -> str:
        return f"{_show(self.weight)} * {_bracketed(self.kernel, 3)}"


class OnColumns(Kernel):
    """kernel.on(columns)"""

    kernel: Kernel
    columns: tuple[int, ...]
    static = ("columns",)

    def __post_init__(self) -> None:
        vars(self)["columns"] = tuple(self.columns)
        super().__post_init__()

    def quantities(self) -> tuple[Quantity, ...]:
        return tuple(quantity.on(self.columns) for quantity in self.kernel.quantities())

    def profile(self, *values: Any) -> Any:
        return self.kernel.profile(*values)

    def check(self, features: int | None = None) -> None:
        if features is not None and not all(-features <= c < features for c in self.columns):
            raise ValueError(
                f"{self!r} names a column that the data lacks: it has columns 0 to {features - 1}."
            )
        self.kernel.check(len(self.columns))

    def __repr__(self) -> str:
        return f"{_bracketed(self.kernel, 3)}.on({list(self.columns)})"
