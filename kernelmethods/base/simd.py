"""`Lanes`: sixteen float64 values that compiled code handles as one.

LLVM maps them to the vector registers of whichever CPU it compiles for. Its automatic vectoriser
cannot keep a block of sums in registers or track an argmax, and the inner loops need both.
Arithmetic operators work lane by lane, and a number stands for sixteen copies of itself.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from kernelmethods.base.compiling import either, inlined, internal

LANES = 16
Lanes: TypeAlias = Any
# With AVX-512 the registers hold sixteen Lanes, and otherwise four or fewer.
HAS_MANY_REGISTERS = "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features())


_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_PICKS = ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_LANES = LanesType()


def _vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _LANES:
        return value
    number = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _PICKS(None))


def _lanewise(emit: Callable[..., Any], *operands: Any, result: Any = _LANES) -> Any:
    """The signature and code of an intrinsic whose operands are lanes or numbers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        typed = zip(args, signature.args, strict=True)
        return emit(builder, *(_vector(context, builder, *pair) for pair in typed))

    return result(*operands), generate


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(args))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
        return builder.call(function, args)

    return emit


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    index = cgutils.unpack_tuple(builder, args[1]) if array_type.ndim > 1 else [args[1]]
    kinds = index_type if array_type.ndim > 1 else [index_type]
    index = [context.cast(builder, i, k, types.intp) for i, k in zip(index, kinds, strict=True)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes that start at `array[index]`. Nothing checks the bounds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=8)

    return _LANES(array, index), generate


@intrinsic
def load_until(_: Any, array: Any, index: Any, stop: Any) -> Any:
    """`load` from a 1-D array, with zeros from position `stop` on, which is not read."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, left = _address(context, builder, signature, args), builder.sub(args[2], args[1])
        lanes = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES)), True) as (
            all_,
            some,
        ):
            with all_:
                builder.store(builder.load(address, align=8), lanes)
            with some:
                spill = cgutils.alloca_once(builder, _FLOATS, zfill=True)
                cgutils.raw_memcpy(builder, spill, address, left, 8)
                builder.store(builder.load(spill), lanes)
        return builder.load(lanes)

    return _LANES(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=8)

    return types.void(array, index, values), generate


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return _lanewise(lambda builder, x: x, number)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return _lanewise(lambda builder: _FLOATS([float(lane) for lane in range(LANES)]))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _lanewise(_llvm("fmuladd"), a, b, c)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanewise(_llvm("fabs"), a)


@intrinsic
def copysign(_: Any, magnitude: Any, sign: Any) -> Any:
    return _lanewise(_llvm("copysign"), magnitude, sign)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _lanewise(_llvm("sqrt"), a)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _lanewise(emit, a, b, then, otherwise)


def _across_lanes(merge: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        width = LANES
        while width := width // 2:
            halves = [list(range(start, start + width)) for start in (0, width)]
            picks = ir.VectorType(ir.IntType(32), width)
            x = merge(builder, *(builder.shuffle_vector(x, x, picks(half)) for half in halves))
        return builder.extract_element(x, ir.IntType(32)(0))

    return emit


@intrinsic
def largest(_: Any, x: Any) -> Any:
    merge = _across_lanes(
        lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )
    return _lanewise(merge, x, result=types.float64)


@intrinsic
def total(_: Any, x: Any) -> Any:
    return _lanewise(_across_lanes(ir.IRBuilder.fadd), x, result=types.float64)


@intrinsic
def _low_bits_to_exponent(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(x, _BITS), _BITS([52] * LANES)), _FLOATS)

    return _lanewise(emit, x)


@intrinsic
def _exponent_bits(_: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        bits = builder.lshr(builder.bitcast(x, _BITS), _BITS([52] * LANES))
        return builder.sitofp(builder.trunc(bits, _PICKS), _FLOATS)

    return _lanewise(emit, x)


def _define_operator(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    operation = intrinsic(lambda _, a, b: _lanewise(emit, a, b))

    @overload(function, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # numba wants it to match the lambda
        return (lambda a, b: operation(a, b)) if _LANES in (a, b) else None


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)


@either
def padded(count: int) -> int:
    """The next multiple of LANES."""
    return (count + LANES - 1) // LANES * LANES


@internal
def aligned_lines(count: int, length: int) -> Any:
    """An empty matrix that starts on a cache line, so that vector loads do not straddle two."""
    spare = np.empty(count * length + 8)
    start = -np.int64(spare.ctypes.data) % 64 // 8
    return spare[start : start + count * length].reshape(count, length)


@inlined
def maximum(a: Lanes, b: Lanes) -> Lanes:
    """A NaN in `b` comes through; one in `a` does not."""
    return if_greater(a, b, a, b)


@inlined
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return if_greater(b, a, a, b)


@inlined
def position_of_largest(values: Lanes, positions: Lanes) -> int:
    return int(largest(if_greater(largest(values), values, 0.0, positions)))


# Adding this rounds to a whole number and leaves it, biased as an exponent, in the low bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
# (e^r - 1) / r to 2e-17, interpolated at Chebyshev's nodes for |r| ≤ 0.347; highest power first.
_EXP_SERIES = (
    2.5105312729622103e-08, 2.7626495546432196e-07, 2.755725517000089e-06, 2.4801504014426906e-05,
    0.0001984126987500228, 0.0013888888932751, 0.008333333333326084, 0.04166666666657239,
    0.1666666666666667, 0.5000000000000006, 1.0,
)  # fmt: skip
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@inlined
def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """(2^k, r, (e^r - 1) / r), where x = k log 2 + r and |r| ≤ log 2 / 2. 2^k ends in 0 and inf."""
    x = minimum(710.0, maximum(-709.0, x))
    rounded = fma(x, 1 / math.log(2), _ROUNDER)
    k = rounded - _ROUNDER
    r = fma(k, -_LOG2_LOW, fma(k, -_LOG2_HIGH, x))
    series = splat(_EXP_SERIES[0])
    for power in range(1, len(_EXP_SERIES)):
        series = fma(series, r, _EXP_SERIES[power])
    return _low_bits_to_exponent(rounded), r, series


@inlined
def exp(x: Lanes) -> Lanes:
    scale, r, series = _exp_parts(x)
    return scale * fma(series, r, 1.0)


@inlined
def tanh(x: Lanes) -> Lanes:
    scale, r, series = _exp_parts(absolute(x) * -2.0)
    expm1 = fma(scale, series * r, scale - 1.0)
    return copysign(expm1 / (expm1 + 2.0), x)


@inlined
def log1p(x: Lanes) -> Lanes:
    """With 1 + x = 2^k m and m near 1: k log 2 + 2 atanh((m - 1) / (m + 1))."""
    whole = x + 1.0
    k = minimum(1022.0, _exponent_bits(whole * math.sqrt(2)) - 1023.0)
    m = whole * _low_bits_to_exponent(_ROUNDER - k)
    ratio = (m - 1.0) / (m + 1.0)
    series = splat(_ATANH_SERIES[0])
    for power in range(1, len(_ATANH_SERIES)):
        series = fma(series, ratio * ratio, _ATANH_SERIES[power])
    lost_in_the_sum = (x - (whole - 1.0)) / whole
    result = fma(k, math.log(2), fma(series, ratio, lost_in_the_sum))
    outside = if_greater(0.0, whole, math.nan, whole - math.inf)
    return if_greater(whole, 0.0, if_greater(math.inf, whole, result, whole), outside)


@inlined
def dot(a: Any, b: Any) -> float:
    whole = len(a) - len(a) % LANES
    sums, rest = splat(0.0), 0.0
    for k in range(0, whole, LANES):
        sums = fma(load(a, k), load(b, k), sums)
    for k in range(numba.uint64(whole), numba.uint64(len(a))):
        rest += a[k] * b[k]
    return float(total(sums) + rest)
