"""JAX, imported on first use. Its import takes as long as the rest of a short script."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

__all__ = [
    "in_float64",
    "is_traced",
    "is_tracer",
    "jax",
    "jax_is_loaded",
    "jit",
    "jnp",
    "when_jax_loads",
]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # tools that inspect a module's globals ask for these
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
else:
    jax, jnp = _Module("jax"), _Module("jax.numpy")


def jax_is_loaded() -> bool:
    return "jax" in sys.modules


def when_jax_loads(action: Callable[[Any], None]) -> None:
    """Calls `action(jax)` now if it is loaded, and otherwise as its import ends."""
    if jax_is_loaded():
        action(importlib.import_module("jax"))  # which waits for an import in another thread
    else:
        register_post_import_hook(action, "jax")


def jit(*static: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit`, with the positions of the static arguments."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        jitted = functools.cache(lambda: jax.jit(function, static_argnums=static))
        return functools.wraps(function)(lambda *args: jitted()(*args))

    return decorate


def in_float64(function: Callable[..., Any], *args: Any) -> Any:
    """Calls a user's function so that any JAX in it keeps float64. No global flag is switched."""
    if not jax_is_loaded():
        result = function(*args)
        if not jax_is_loaded():  # unless the function itself imported it
            return result
    with jax.enable_x64(True):
        return function(*args)


def is_tracer(value: Any) -> bool:
    return jax_is_loaded() and isinstance(value, jax.core.Tracer)


def is_traced(*trees: Any) -> bool:
    return jax_is_loaded() and any(map(is_tracer, jax.tree.leaves(trees)))
