"""Matrix products for small and odd shapes, at about the processor's peak rate.

A BLAS copies its right factor into panels at every call, which for a step of a few rows costs
more than the product. Here that is done once, by `panels_of`.
"""

from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qpwm.kernels.compiling import Flag, Indices, Matrix, Real, Strided, Vector, Whole, kernel
from qpwm.kernels.lanes import (
    FLOATS,
    WIDTH,
    Cells,
    fma,
    if_positive,
    load,
    multiply_add,
    no_less,
    spread,
    store,
    total,
)

_ROWS, _VECTORS = 6, 2 if WIDTH == 8 else 4  # of a tile. AVX2 has 16 registers, the others 32
PANEL = _VECTORS * WIDTH
_DEPTH = 256  # rows of a panel that stay in the cache

Panels = Annotated[np.ndarray, numba.float32[:, :, ::1]]  # [columns / PANEL, rows, PANEL]
ZERO = np.zeros((1, 0), np.float32)  # as a `start`


def _emit_tile(
    b: ir.IRBuilder,
    a: Cells,
    panel: ir.Value,
    start: Cells,
    out: Cells,
    first_row: ir.Value,
    first_column: ir.Value,
    floor: ir.Value,
    n_rows: int,
    n_vectors: int,
) -> None:
    """Its sums stay in registers. Rows past a matrix's end repeat its last."""
    whole = first_row.type

    def row(matrix: Cells, r: int) -> ir.Value:
        i, last = b.add(first_row, whole(r)), b.sub(matrix.shape[0], whole(1))
        return b.select(b.icmp_signed("<", i, last), i, last)

    cells = [(r, v) for r in range(n_rows) for v in range(n_vectors)]
    columns = [b.add(first_column, whole(v * WIDTH)) for v in range(n_vectors)]
    rows, starts = ([row(matrix, r) for r in range(n_rows)] for matrix in (a, start))
    sums = [cgutils.alloca_once_value(b, start.lanes(starts[r], columns[v])) for r, v in cells]
    with cgutils.for_range(b, a.shape[1]) as k:
        at = b.gep(b.bitcast(panel, FLOATS.as_pointer()), [b.mul(k.index, whole(_VECTORS))])
        right = [b.load(b.gep(at, [whole(v)]), align=4) for v in range(n_vectors)]
        left = [spread(b, b.load(a.at(i, k.index))) for i in rows]
        for (r, v), held in zip(cells, sums, strict=True):
            b.store(multiply_add(b, left[r], right[v], b.load(held)), held)
    for (r, v), held in zip(cells, sums, strict=True):
        out.lanes(rows[r], columns[v], no_less(b, b.load(held), spread(b, floor)))


@intrinsic
def _tile(_: Any, a: Any, panel: Any, start: Any, out: Any, i: Any, j: Any, floor: Any) -> Any:
    """The smallest tile that covers what is left of `out` from (i, j)."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        A, B, S, C = (
            Cells(context, b, *one) for one in zip(signature.args[:4], values, strict=False)
        )
        i, j, floor = values[4:]
        done, first = b.append_basic_block(), B.at(i.type(0), i.type(0))
        for n_rows in range(_ROWS, 0, -2):
            for n_vectors in range(_VECTORS, 0, -1):
                tall = b.icmp_signed(">", b.sub(C.shape[0], i), i.type(n_rows - 2))
                wide = b.icmp_signed(">", b.sub(C.shape[1], j), i.type((n_vectors - 1) * WIDTH))
                with b.if_then(b.and_(tall, wide)):
                    _emit_tile(b, A, first, S, C, i, j, floor, n_rows, n_vectors)
                    b.branch(done)
        b.branch(done)
        b.position_at_end(done)

    return types.void(a, panel, start, out, types.intp, types.intp, types.float32), emit


@kernel
def empty(n_rows: Whole, n_columns: Whole) -> np.ndarray:
    """Starting on a cache line."""
    memory = np.empty(n_rows * n_columns + 16, np.float32)
    first = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[first : first + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def _fill(panel: Matrix, b: Strided, first: Whole) -> None:
    n_columns = min(PANEL, b.shape[1] - first)
    for k in range(len(b)):
        for j in range(0, n_columns, WIDTH):
            store(panel, k, j, load(b if b.strides[1] == 4 else b[:, :0], k, first + j))
    if b.strides[1] != 4:
        for some in range(0, n_columns, 8):
            for k in range(len(b)):
                for j in range(some, min(some + 8, n_columns)):
                    panel[np.uint64(k), np.uint64(j)] = b[np.uint64(k), np.uint64(first + j)]


@kernel
def _by_panel(
    a: Strided, panel: Matrix, start: Matrix, out: Matrix, first: Whole, relu: Flag
) -> None:
    for i in range(0, len(a), _ROWS):
        _tile(a, panel, start, out, i, first, 0 if relu else -np.inf)


@kernel
def panels_of(b: Strided) -> Panels:
    n_panels = -(-b.shape[1] // PANEL)
    panels = empty(n_panels * len(b), PANEL).reshape(n_panels, len(b), PANEL)
    for p in range(n_panels):
        _fill(panels[p], b, p * PANEL)
    return panels


@kernel
def by_panels(a: Strided, panels: Panels, start: Matrix, out: Matrix, relu: Flag) -> None:
    """out = start + a @ b. `start` may be `out` itself, one row, or `ZERO`."""
    for p in range(len(panels)):
        _by_panel(a, panels[p], start, out, p * PANEL, relu)


@kernel
def multiply(a: Strided, b: Strided, start: Matrix, out: Matrix, relu: Flag) -> None:
    """The same for a `b` that is used once."""
    panel = empty(_DEPTH, PANEL)
    for k in range(0, max(1, len(b)), _DEPTH):
        for j in range(0, b.shape[1], PANEL):
            _fill(panel, b[k : k + _DEPTH], j)
            last = k + _DEPTH >= len(b)
            _by_panel(a[:, k : k + _DEPTH], panel, out if k else start, out, j, relu and last)


@kernel
def through_relu(gradient: Matrix, outputs: Matrix) -> None:
    for i in range(len(outputs)):
        for j in range(0, outputs.shape[1], WIDTH):
            store(gradient, i, j, if_positive(load(outputs, i, j), load(gradient, i, j)))


@kernel
def add_rows(rows: Matrix, to: Indices, out: Matrix) -> None:
    """out[to[i]] += rows[i]"""
    for i in range(len(rows)):
        for j in range(0, rows.shape[1], WIDTH):
            store(out, to[i], j, load(out, to[i], j) + load(rows, i, j))


@kernel
def sum_rows(rows: Matrix, out: Matrix) -> None:
    for j in range(0, rows.shape[1], WIDTH):
        store(out, 0, j, load(rows, 0, j))
    for i in range(1, len(rows)):
        for j in range(0, rows.shape[1], WIDTH):
            store(out, 0, j, load(out, 0, j) + load(rows, i, j))


@kernel
def dots(rows: Matrix, weight: Matrix, bias: Real, out: Vector) -> None:
    """A layer with one output, which would fill one lane of a tile. Its `weight` is one row."""
    for i in range(len(rows)):
        sums = load(rows, i, 0) * load(weight, 0, 0)
        for j in range(WIDTH, rows.shape[1], WIDTH):
            sums = fma(load(rows, i, j), load(weight, 0, j), sums)
        out[i] = total(sums) + bias


@kernel
def dots_backward(d_out: Vector, rows: Matrix, weight: Matrix, d_weight: Matrix) -> None:
    """It adds to `d_weight`. `rows` are a ReLU's outputs, and become the gradient of its inputs."""
    for i in range(len(rows)):
        for j in range(0, rows.shape[1], WIDTH):
            store(d_weight, 0, j, fma(load(rows, i, j), d_out[i], load(d_weight, 0, j)))
            store(rows, i, j, if_positive(load(rows, i, j), load(weight, 0, j) * d_out[i]))
