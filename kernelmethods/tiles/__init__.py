"""Evaluates a kernel in bulk, in float64, tile by tile."""

import functools
import importlib.util
from typing import Any

from scipy import sparse

from kernelmethods.base.deferred import jax, jax_is_loaded
from kernelmethods.base.types import Matrix
from kernelmethods.tiles.device import DeviceEngine
from kernelmethods.tiles.engine import Columns, CompiledEngine, Engine
from kernelmethods.tiles.features import Embedding, Features, typical_row
from kernelmethods.tiles.program import program_of
from kernelmethods.tiles.xla import XlaEngine

__all__ = ["Columns", "Embedding", "Engine", "Features", "prepare", "typical_row"]


def prepare(kernel: Any, reference: Matrix) -> tuple[Engine, Embedding]:
    """The engine for JAX's default device, and the embedding that suits the reference rows.

    Sparse rows stay on the CPU, where their zeros cost nothing.
    """
    quantities, device = kernel.quantities(), jax.default_device.value if jax_is_loaded() else None
    program = program_of(kernel, len(quantities))
    host = CompiledEngine(program) if program else XlaEngine(kernel, device)
    if on_accelerator(device) and not sparse.issparse(reference):
        return DeviceEngine(kernel, device, host), Embedding(quantities, reference, False)
    return host, Embedding(quantities, reference, True)


def on_accelerator(device: Any) -> bool:
    """`device` is a device, a platform's name, or None for JAX's own choice."""
    if not (jax_is_loaded() or _has_plugins()):
        return False
    return bool((getattr(device, "platform", device) or jax.default_backend()) != "cpu")


@functools.cache
def _has_plugins() -> bool:
    """JAX reaches every accelerator through one."""
    return any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
