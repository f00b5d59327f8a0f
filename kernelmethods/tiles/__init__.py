"""Evaluates a kernel in bulk, in float64, tile by tile."""

from typing import Any

import jax

from kernelmethods.base.types import Matrix
from kernelmethods.tiles.engine import Columns, CompiledEngine, Engine
from kernelmethods.tiles.features import Embedding, Features, typical_row
from kernelmethods.tiles.program import program_of
from kernelmethods.tiles.xla import XlaEngine

__all__ = ["Columns", "Embedding", "Engine", "Features", "float64", "prepare", "typical_row"]


def float64() -> Any:
    """A scope for one thread in which JAX keeps float64. Its global flag is never switched."""
    return jax.enable_x64(True)


def prepare(kernel: Any, reference: Matrix) -> tuple[Engine, Embedding]:
    """The engine for JAX's default device, and the embedding that suits the reference rows."""
    quantities = kernel.quantities()
    embedding = Embedding(quantities, reference)
    device = jax.default_device.value
    if on_accelerator(device):
        return XlaEngine(kernel, device, sums_on_device=True), embedding
    if program := program_of(kernel, len(quantities)):
        return CompiledEngine(program), embedding
    return XlaEngine(kernel, device, sums_on_device=False), embedding


def on_accelerator(device: Any) -> bool:
    """`device` is a device, a platform's name, or None for JAX's own choice."""
    return bool((getattr(device, "platform", device) or jax.default_backend()) != "cpu")
