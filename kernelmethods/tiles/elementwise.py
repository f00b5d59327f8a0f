"""The few functions of `jax.numpy` that the built-in formulas need, which take a `Symbol` too.

On symbols a formula writes out its own instructions, so a fit on a CPU never has to import JAX.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from kernelmethods.base.deferred import jnp


def _operator(name: str, reflected: bool = False) -> Callable[..., "Symbol"]:
    return lambda self, *other: self.apply(name, *(*other, self) if reflected else (self, *other))


@dataclasses.dataclass(eq=False)
class Symbol:
    """Stands for a register of the program that `writer` is writing."""

    writer: Any
    register: int
    shape: tuple[int, ...] = ()
    is_truth: bool = False
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def apply(self, primitive: str, *operands: Any, **params: Any) -> "Symbol":
        """`primitive` has JAX's name for it."""
        if all(getattr(operand, "is_truth", False) for operand in operands):
            raise TypeError("Among themselves, truth values follow rules other than numbers'.")
        register = self.writer.primitive(primitive, params, *map(self.writer.register_of, operands))
        return Symbol(self.writer, register, is_truth=primitive == "gt")

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __neg__, __gt__ = _operator("neg"), _operator("gt")

    def __pow__(self, exponent: Any) -> "Symbol":
        if isinstance(exponent, int):
            return self.apply("integer_pow", self, y=exponent)
        return self.apply("pow", self, exponent)

    def __bool__(self, *_: Any) -> bool:
        raise TypeError("A symbol has no value.")

    __eq__ = __bool__


def _function(name: str, primitive: str | None = None, order: int = 1) -> Callable[..., Any]:
    def function(first: Any, *others: Any) -> Any:
        if isinstance(first, Symbol):
            return first.apply(primitive or name, first, *others[::order])
        return getattr(jnp, name)(first, *others)

    return function


cos, exp, log1p, sqrt, tanh = map(_function, ("cos", "exp", "log1p", "sqrt", "tanh"))
minimum, where = _function("minimum", "min"), _function("where", "select_n", order=-1)
