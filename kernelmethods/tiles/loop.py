"""The compiled tile loop: pairwise quantities, the kernel's program, then a reduction."""

import math
from typing import NamedTuple

from kernelmethods.base import simd
from kernelmethods.base.compiling import compiled, inlined, internal, lean
from kernelmethods.base.simd import LANES, aligned_lines, fma, if_greater, load, padded, store
from kernelmethods.base.types import Floats, Indices
from kernelmethods.pairwise import Term
from kernelmethods.tiles.features import Features, is_sparse
from kernelmethods.tiles.panels import Panels, has_many_rare
from kernelmethods.tiles.program import Op, Program
from kernelmethods.tiles.sums import dense_tile, overlaps_to_distances, sparse_tile, split_block

# A tile is BLOCK x CHUNK values, which stay in the second-level cache; a register is one row of it.
BLOCK, CHUNK = 32, 512
_RARE_CHUNK = 2048  # each chunk costs a cache miss for every rare feature of every row


class Weights(NamedTuple):
    """A CSR matrix (rows, targets). With no `starts`, the loop keeps the Gram matrix instead."""

    starts: Indices
    targets: Indices
    values: Floats


@compiled
def run_tiles(
    program: Program,
    left: Features,
    rows: Indices,
    right: Features,
    panels: Panels,
    start: int,
    stop: int,
    weights: Weights,
    out: Floats,
) -> None:
    """For start ≤ j < stop: out[i, j] = K[i, j], or out[t, j] += Σᵢ weights[i, t] K[i, j]."""
    quantities = len(left.terms)
    chunk = _RARE_CHUNK if has_many_rare(panels) else CHUNK
    memory = _registers(program, quantities, min(chunk, padded(stop - start)))
    block = split_block(left, rows[:0], panels, start)
    for top in range(0, len(rows), BLOCK):
        block_rows = rows[top : top + BLOCK]
        if is_sparse(left):
            block = split_block(left, block_rows, panels, start)
        for first in range(start, stop, chunk):
            count = min(chunk, stop - first)
            last = first + padded(count)
            for q, term in enumerate(left.terms):
                tile = memory[q * BLOCK : (q + 1) * BLOCK]
                if not is_sparse(left):
                    dense_tile(left, block_rows, q, panels.dense, first, last, tile)
                    continue
                sparse_tile(term, block, q, panels, first, last, tile)
                if term != Term.PRODUCT:
                    overlaps_to_distances(
                        left, block_rows, block, q, right, panels, first, last, tile
                    )
            _finish(program, memory, quantities, top, len(block_rows), first, count, weights, out)


@lean
def _finish(
    program: Program, memory: Floats, quantities: int, top: int, height: int, first: int,
    count: int, weights: Weights, out: Floats,
) -> None:  # fmt: skip
    for i in range(height):
        _execute(program.steps, memory, quantities, i, padded(count))
        _reduce(memory, _line(program.result, quantities, i), weights, top + i, first, count, out)


@compiled
def run_elementwise(program: Program, values: Floats, out: Floats) -> None:
    """Writes the program's result for each column of `values` (quantities, n)."""
    quantities, size = values.shape
    memory = _registers(program, quantities, min(CHUNK, padded(size)))
    for first in range(0, size, CHUNK):
        count = min(CHUNK, size - first)
        for q in range(quantities):
            for j in range(padded(count)):
                memory[q * BLOCK, j] = values[q, first + min(j, count - 1)]
        _execute(program.steps, memory, quantities, 0, padded(count))
        for j in range(count):
            out[first + j] = memory[_line(program.result, quantities, 0), j]


@inlined
def _line(register: int, quantities: int, row: int) -> int:
    """A quantity has a line of memory for each row of the tile; other registers have one."""
    return register * BLOCK + row if register < quantities else register + quantities * (BLOCK - 1)


@internal
def _registers(program: Program, quantities: int, width: int) -> Floats:
    # The odd line length keeps a tile's rows in different cache sets.
    memory = aligned_lines(_line(len(program.initial), quantities, 0), width + LANES + 8)
    for register in range(quantities, len(program.initial)):
        for j in range(width):
            memory[_line(register, quantities, 0), j] = program.initial[register]
    _execute(program.setup, memory, quantities, 0, width)
    return memory


@inlined
def _reduce(
    memory: Floats, line: int, weights: Weights, row: int, first: int, count: int, out: Floats
) -> None:
    whole = count - count % LANES
    if not len(weights.starts):
        for j in range(0, whole, LANES):
            store(out, (row, first + j), load(memory, (line, j)))
        for j in range(whole, count):
            out[row, first + j] = memory[line, j]
        return
    for entry in range(weights.starts[row], weights.starts[row + 1]):
        target, weight = weights.targets[entry], weights.values[entry]
        for j in range(0, count, LANES):
            at = (target, first + j)
            store(out, at, fma(load(memory, (line, j)), weight, load(out, at)))


@lean
def _execute(steps: Indices, m: Floats, quantities: int, row: int, width: int) -> None:
    lanes = range(0, width, LANES)
    for step in range(len(steps)):
        op, to = steps[step, 0], _line(steps[step, 1], quantities, row)
        a, b = _line(steps[step, 2], quantities, row), _line(steps[step, 3], quantities, row)
        c = _line(steps[step, 4], quantities, row)
        if op == Op.MUL:
            for j in lanes:
                store(m, (to, j), load(m, (a, j)) * load(m, (b, j)))
        elif op == Op.FMA:
            for j in lanes:
                store(m, (to, j), fma(load(m, (a, j)), load(m, (b, j)), load(m, (c, j))))
        elif op == Op.EXP:
            for j in lanes:
                store(m, (to, j), simd.exp(load(m, (a, j)) * load(m, (b, j))))
        elif op < Op.LOG:
            for j in lanes:
                store(m, (to, j), _on_lanes(op, load(m, (a, j)), load(m, (b, j)), load(m, (c, j))))
        else:
            for j in range(width):
                m[to, j] = _on_numbers(op, m[a, j], m[b, j])


@inlined
def _on_lanes(op: int, a: simd.Lanes, b: simd.Lanes, c: simd.Lanes) -> simd.Lanes:
    if op == Op.ADD:
        return a + b
    if op == Op.SUB:
        return a - b
    if op == Op.DIV:
        return a / b
    if op == Op.MAX:
        return if_greater(b, a, b, if_greater(b, -math.inf, a, simd.maximum(a, b)))
    if op == Op.MIN:
        return if_greater(a, b, b, if_greater(math.inf, b, a, simd.minimum(a, b)))
    if op == Op.ABS:
        return simd.absolute(a)
    if op == Op.SQRT:
        return simd.sqrt(a)
    if op == Op.TANH:
        return simd.tanh(a)
    if op == Op.LOG1P:
        return simd.log1p(a)
    if op == Op.GT:
        return if_greater(a, b, 1.0, 0.0)
    return if_greater(a, 0.0, c, b)


@inlined
def _on_numbers(op: int, a: float, b: float) -> float:
    if op == Op.LOG:
        return math.log(a)
    if op == Op.POW:
        return a**b
    return math.sin(a) if op == Op.SIN else math.cos(a)
