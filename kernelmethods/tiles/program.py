"""A kernel's formula, traced and listed as instructions for the compiled tile loop.

So a formula is written once, in `jax.numpy`, and a new kernel or parameter value compiles nothing.
"""

import contextlib
import enum
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.deferred import jax
from kernelmethods.base.types import Floats, Indices
from kernelmethods.tiles.elementwise import Symbol


class Op(enum.IntEnum):
    ADD = enum.auto()
    SUB = enum.auto()
    MUL = enum.auto()
    DIV = enum.auto()
    MAX = enum.auto()
    MIN = enum.auto()
    ABS = enum.auto()
    SQRT = enum.auto()
    EXP = enum.auto()  # of a product
    FMA = enum.auto()
    TANH = enum.auto()
    LOG1P = enum.auto()
    GT = enum.auto()  # truth values are 0 and 1
    SELECT_N = enum.auto()
    LOG = enum.auto()  # from here on, one value at a time
    POW = enum.auto()
    SIN = enum.auto()
    COS = enum.auto()


class Program(NamedTuple):
    """Registers hold the quantities, then the kernel's parameters, then everything else."""

    setup: Indices  # rows of (op, target, three operands) that do not depend on the quantities
    steps: Indices  # the rest, run for each row of a tile
    initial: Floats  # each register's value before the setup
    result: int


class Structure(NamedTuple):
    """A kernel without its parameters' values: each field is a `Structure` or an array's shape."""

    kind: Any
    static: tuple[Any, ...]
    fields: tuple[Any, ...]

    @classmethod
    def of(cls, kernel: Any, leaves: list[Any]) -> "Structure":
        """Appends the values to `leaves`."""
        (values, static), fields = kernel._flatten(), list[Any]()
        for value in values:
            is_kernel = hasattr(value, "_flatten")
            fields.append(cls.of(value, leaves) if is_kernel else getattr(value, "shape", ()))
            leaves += [] if is_kernel else [value]
        return cls(type(kernel), static, tuple(fields))

    def filled(self, leaves: Iterator[Any]) -> Any:
        values = [
            f.filled(leaves) if isinstance(f, Structure) else next(leaves) for f in self.fields
        ]
        return self.kind._unflatten(self.static, values)


def program_of(kernel: Any, quantities: int) -> Program | None:
    """None if the formula needs an operation that only XLA has."""
    structure = Structure.of(kernel, leaves := list[Any]())
    shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
    program = _trace(structure, shapes, quantities)
    if program is None:
        return None
    initial = program.initial.copy()
    for register, (leaf, shape) in enumerate(zip(leaves, shapes, strict=True), quantities):
        initial[register] = np.nan if shape else leaf
    return Program(program.setup, program.steps, initial, program.result)


def identity_program(quantity: int, quantities: int) -> Program:
    nothing = np.empty((0, 5), np.int64)
    return Program(nothing, nothing, np.zeros(quantities), quantity)


@functools.lru_cache(maxsize=256)
def _trace(
    structure: Structure, shapes: tuple[tuple[int, ...], ...], quantities: int
) -> Program | None:
    def formula(*inputs: Any) -> Any:
        return structure.filled(iter(inputs[quantities:])).profile(*inputs[:quantities])

    every_shape, writer = ((),) * quantities + shapes, _Writer(quantities, len(shapes))
    with contextlib.suppress(Exception):  # whatever symbols cannot do, JAX does or explains
        symbols = (Symbol(writer, *input) for input in enumerate(every_shape))
        return writer.program(writer.register_of(formula(*symbols)))
    with jax.enable_x64(True):
        traced = jax.make_jaxpr(formula)(
            *(jax.ShapeDtypeStruct(s, np.float64) for s in every_shape)
        )
    writer = _Writer(quantities, len(shapes))
    try:
        return writer.program(*writer.call(traced, range(len(every_shape))))
    except NotImplementedError:
        return None


class _Writer:
    """Writes the instructions for a jaxpr of scalars, or for what is done to symbols."""

    def __init__(self, quantities: int, parameters: int) -> None:
        self.initial = [0.0] * (quantities + parameters)
        self.varying = set(range(quantities))
        self.setup: list[tuple[int, ...]] = []
        self.steps: list[tuple[int, ...]] = []
        self.factors: dict[int, tuple[int, ...]] = {}  # of each product, to save it a pass

    def program(self, result: int) -> Program:
        needed = {result}
        for _, target, *operands in reversed(self.steps):
            needed.update(operands if target in needed else ())
        parts = self.setup, [step for step in self.steps if step[1] in needed]
        setup, steps = (np.array(part, np.int64).reshape(-1, 5) for part in parts)
        return Program(setup, steps, np.array(self.initial), result)

    def register_of(self, value: Any) -> int:
        if isinstance(value, Symbol) and not value.shape:
            return value.register
        if not isinstance(value, int | float):  # a JAX scalar would have been rounded to float32
            raise NotImplementedError
        return self.constant(value)

    def call(self, closed: Any, arguments: Sequence[int]) -> list[int]:
        jaxpr = closed.jaxpr
        registers = dict(zip(jaxpr.invars, arguments, strict=True))
        registers.update(zip(jaxpr.constvars, map(self.constant, closed.consts), strict=True))

        def register(atom: Any) -> int:
            if atom.aval.shape or atom.aval.dtype.kind == "c":
                raise NotImplementedError
            return self.constant(atom.val) if hasattr(atom, "val") else registers[atom]

        for equation in jaxpr.eqns:
            name, params = equation.primitive.name, equation.params
            operands = [register(atom) for atom in equation.invars]
            if name in ("jit", "custom_jvp_call"):
                results = self.call(params.get("jaxpr") or params["call_jaxpr"], operands)
            elif equation.outvars[0].aval.dtype in (np.float64, np.bool_):
                results = [self.primitive(name, params, *operands)]
            else:
                raise NotImplementedError
            registers.update(zip(equation.outvars, results, strict=True))
        return [register(atom) for atom in jaxpr.outvars]

    def primitive(self, name: str, params: dict[str, Any], *operands: Any) -> int:
        if name == "exp":
            return self.emit(
                Op.EXP, *self.factors.get(operands[0], (operands[0], self.constant(1.0)))
            )
        if name == "add" and operands[0] in self.factors:
            return self.emit(Op.FMA, *self.factors[operands[0]], operands[1])
        if name.upper() in Op.__members__ and len(operands) <= 3:
            return self.emit(Op[name.upper()], *operands)
        operation: Any = name, *operands
        match operation:
            case "convert_element_type", a if params["new_dtype"] == np.float64:
                return a
            case "neg", a:
                return self.emit(Op.MUL, a, self.constant(-1.0))
            case "square", a:
                return self.power(a, 2)
            case "integer_pow", a:
                return self.power(a, params["y"])
            case "lt", a, b:
                return self.emit(Op.GT, b, a)
            case "le", a, b:
                return self.emit(Op.SUB, self.constant(1.0), self.emit(Op.GT, a, b))
            case "ge", a, b:
                return self.primitive("le", params, b, a)
        raise NotImplementedError

    def power(self, base: int, exponent: int) -> int:
        if exponent < 0:
            return self.emit(Op.DIV, self.constant(1.0), self.power(base, -exponent))
        if exponent < 2:
            return base if exponent else self.constant(1.0)
        root = self.power(base, exponent // 2)
        square = self.emit(Op.MUL, root, root)
        return self.emit(Op.MUL, square, base) if exponent % 2 else square

    def constant(self, value: Any) -> int:
        if np.ndim(value) or np.iscomplexobj(value):
            raise NotImplementedError
        self.initial.append(float(value))
        return len(self.initial) - 1

    def emit(self, op: Op, *operands: int) -> int:
        target = self.constant(0.0)
        if varies := not self.varying.isdisjoint(operands):
            self.varying.add(target)
        (self.steps if varies else self.setup).append((op, target, *(operands * 3)[:3]))
        if op == Op.MUL:
            self.factors[target] = operands
        return target
