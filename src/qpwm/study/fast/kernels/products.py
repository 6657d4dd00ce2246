"""Matrix products for small and odd shapes, at about the processor's peak rate.

A BLAS copies its right factor at every call, which for a step of a few rows costs more than the
product. Here that copy is made once by `padded`, or not at all.
"""

from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from qpwm.kernels.compiling import Flag, Matrix, Strided, Whole, kernel
from qpwm.study.fast.kernels.simd import (
    FLOATS,
    INTS,
    WIDTH,
    Cells,
    load,
    multiply_add,
    no_less,
    spread,
    store,
)

_ROWS, _VECTORS = 6, 2 if WIDTH == 8 else 4  # of a tile. AVX2 has 16 registers, the others 32
_DEPTH, _COLUMNS = 192, 320  # of a block of the right factor, which stays in the cache

Padded = Matrix  # whose rows are whole registers
ZERO = np.zeros((1, 0), np.float32)  # as a `start`


def _emit_tile(
    b: ir.IRBuilder,
    matrices: list[Cells],
    i: ir.Value,
    j: ir.Value,
    floor: ir.Value,
    n_rows: int,
    n_vectors: int,
) -> None:
    """Its sums stay in registers."""
    left, right, start, out = matrices
    rows, columns = left.rows(i, n_rows), [b.add(j, j.type(v * WIDTH)) for v in range(n_vectors)]
    sums = [
        cgutils.alloca_once_value(b, start.lanes(*at))
        for at in product(start.rows(i, n_rows), columns)
    ]
    with cgutils.for_range(b, left.shape[1]) as k:
        first = b.bitcast(right.at(k.index, j), FLOATS.as_pointer())
        lanes = [b.load(b.gep(first, [j.type(v)]), align=4) for v in range(n_vectors)]
        numbers = [spread(b, b.load(left.at(row, k.index))) for row in rows]
        for factors, held in zip(product(numbers, lanes), sums, strict=True):
            b.store(multiply_add(b, *factors, b.load(held)), held)
    for at, held in zip(product(rows, columns), sums, strict=True):
        out.lanes(*at, no_less(b, b.load(held), spread(b, floor)))


@intrinsic
def _tile(_: Any, left: Any, right: Any, start: Any, out: Any, i: Any, j: Any, floor: Any) -> Any:
    """From (i, j) on, in the smallest tile that covers what is left of `out`."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        matrices = [Cells(context, b, signature.args[n], values[n]) for n in range(4)]
        (i, j, floor), (height, width), done = values[4:], matrices[3].shape, b.append_basic_block()
        for n_rows, n_vectors in product(range(_ROWS, 0, -2), range(_VECTORS, 0, -1)):
            tall = b.icmp_signed(">", b.sub(height, i), i.type(n_rows - 2))
            wide = b.icmp_signed(">", b.sub(width, j), j.type((n_vectors - 1) * WIDTH))
            with b.if_then(b.and_(tall, wide)):
                _emit_tile(b, matrices, i, j, floor, n_rows, n_vectors)
                b.branch(done)
        b.branch(done)
        b.position_at_end(done)

    return types.void(left, right, start, out, types.intp, types.intp, types.float32), emit


@intrinsic
def _transpose(_: Any, matrix: Any, out: Any, i: Any, j: Any) -> Any:
    """The square of lanes from (i, j) goes to (j, i)."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        (source, target), (i, j) = (
            (Cells(context, b, signature.args[n], values[n]) for n in range(2)),
            values[2:],
        )
        lanes, half = [source.lanes(row, j) for row in source.rows(i, WIDTH)], WIDTH // 2
        masks = [
            INTS([first + n // 2 + n % 2 * WIDTH for n in range(WIDTH)]) for first in (0, half)
        ]
        for _ in range(half.bit_length()):  # perfect shuffles
            lanes = [b.shuffle_vector(*lanes[n::half], mask) for n in range(half) for mask in masks]
        for row, one in reversed(list(zip(target.rows(j, WIDTH), lanes, strict=True))):
            target.lanes(row, i, one)

    return types.void(matrix, out, types.intp, types.intp), emit


@kernel
def empty(n_rows: Whole, n_columns: Whole) -> np.ndarray:
    """Starting on a cache line."""
    memory = np.empty(n_rows * n_columns + 16, np.float32)
    first = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[first : first + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def padded(matrix: Strided) -> Padded:
    """A copy. Either its rows or its columns must be adjacent."""
    out = empty(len(matrix), -(-matrix.shape[1] // WIDTH) * WIDTH)
    if matrix.strides[1] == 4:
        for i in range(len(out)):
            for j in range(0, out.shape[1], WIDTH):
                store(out, i, j, load(matrix, i, j))
    else:
        for j in range(0, out.shape[1], WIDTH):
            for i in range(0, len(out), WIDTH):
                _transpose(matrix.T, out, j, i)
    return out


@kernel
def by_padded(a: Strided, b: Padded, start: Matrix, out: Matrix, relu: Flag) -> None:
    """out = start + a @ b. `start` may be `out` itself, one row, or `ZERO`."""
    for i in range(0, len(out), _ROWS):
        for j in range(0, out.shape[1], _VECTORS * WIDTH):
            _tile(a, b, start, out, i, j, 0 if relu else -np.inf)


@kernel
def multiply(a: Strided, b: Strided, start: Matrix, out: Matrix, relu: Flag) -> None:
    """The same for any `b`."""
    ready = b.strides[1] == 4 and b.shape[1] % WIDTH == 0 and b.shape[1] <= _COLUMNS
    depth = len(b) if 0 < len(b) < 2 * _DEPTH else _DEPTH
    for k in range(0, max(1, len(b)), depth):
        for j in range(0, b.shape[1], _COLUMNS):
            rows, columns = slice(k, k + depth), slice(j, j + _COLUMNS)
            block = b[rows, columns] if ready else padded(b[rows, columns])
            so_far = (out if k else start)[:, columns]
            by_padded(a[:, rows], block, so_far, out[:, columns], relu and k + depth >= len(b))
