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
    SimdMatrix,
    broadcast,
    emit_at_least,
    emit_fma,
    load,
    store,
)

_ROWS, _VECTORS = 6, 2 if WIDTH == 8 else 4  # of a tile. AVX2 has 16 registers, the others 32
_DEPTH, _COLUMNS = 192, 320  # of a block of the right factor, which stays in the cache

Padded = Matrix  # whose rows are a whole number of SIMD vectors
ZERO = np.zeros((1, 0), np.float32)  # a `start` of zeros: with no columns, every entry reads as 0


def _emit_tile(
    b: ir.IRBuilder,
    matrices: list[SimdMatrix],
    i: ir.Value,
    j: ir.Value,
    floor: ir.Value,
    n_rows: int,
    n_vectors: int,
) -> None:
    """Emit one tile of out = max(start + left @ right, floor), with its sums kept in registers.

    The tile starts at (i, j), and has `n_rows` rows of `n_vectors` SIMD vectors.
    """
    left, right, start, out = matrices
    rows, columns = left.rows(i, n_rows), [b.add(j, j.type(v * WIDTH)) for v in range(n_vectors)]
    sums = [
        cgutils.alloca_once_value(b, start.load(*at))
        for at in product(start.rows(i, n_rows), columns)
    ]
    with cgutils.for_range(b, left.shape[1]) as k:
        first = b.bitcast(right.address(k.index, j), FLOATS.as_pointer())
        vectors = [b.load(b.gep(first, [j.type(v)]), align=4) for v in range(n_vectors)]
        numbers = [broadcast(b, b.load(left.address(row, k.index))) for row in rows]
        for factors, total in zip(product(numbers, vectors), sums, strict=True):
            b.store(emit_fma(b, *factors, b.load(total)), total)
    for at, total in zip(product(rows, columns), sums, strict=True):
        out.store(*at, emit_at_least(b, b.load(total), broadcast(b, floor)))


@intrinsic
def _tile(_: Any, left: Any, right: Any, start: Any, out: Any, i: Any, j: Any, floor: Any) -> Any:
    """In a kernel, compute the tile of max(start + left @ right, floor) that starts at (i, j)."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        """Emit every size of tile, and a jump to the smallest that covers the rest of `out`."""
        matrices = [SimdMatrix(context, b, signature.args[n], values[n]) for n in range(4)]
        i, j, floor = values[4:]
        height, width = matrices[3].shape
        done = b.append_basic_block()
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
    """In a kernel, transpose the square block at (i, j) of `matrix` to (j, i) of `out`."""

    def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
        """Emit the loads, shuffles and stores that transpose the square in registers."""
        source, target = (SimdMatrix(context, b, signature.args[n], values[n]) for n in range(2))
        i, j = values[2:]
        vectors, half = [source.load(row, j) for row in source.rows(i, WIDTH)], WIDTH // 2
        masks = [
            INTS([first + n // 2 + n % 2 * WIDTH for n in range(WIDTH)]) for first in (0, half)
        ]
        for _ in range(half.bit_length()):  # perfect shuffles
            vectors = [
                b.shuffle_vector(*vectors[n::half], mask) for n in range(half) for mask in masks
            ]
        # Last to first, since rows past the end repeat the last, whose true value must win.
        for row, vector in reversed(list(zip(target.rows(j, WIDTH), vectors, strict=True))):
            target.store(row, i, vector)

    return types.void(matrix, out, types.intp, types.intp), emit


@kernel
def empty(n_rows: Whole, n_columns: Whole) -> np.ndarray:
    """Allocate an uninitialised single-precision matrix that starts on a cache line."""
    memory = np.empty(n_rows * n_columns + 16, np.float32)
    first = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[first : first + n_rows * n_columns].reshape(n_rows, n_columns)


@kernel
def padded(matrix: Strided) -> Padded:
    """Copy a matrix, padding each row with zeros to a whole number of SIMD vectors.

    Either the entries of its rows or those of its columns must be adjacent.
    """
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
def multiply_padded(a: Strided, b: Padded, start: Matrix, out: Matrix, relu: Flag) -> None:
    """Compute out = start + a @ b, and then a ReLU if asked, for a `b` that is `padded`.

    `start` may be `out` itself, one row, or `ZERO`.
    """
    for i in range(0, len(out), _ROWS):
        for j in range(0, out.shape[1], _VECTORS * WIDTH):
            _tile(a, b, start, out, i, j, 0 if relu else -np.inf)


@kernel
def multiply(a: Strided, b: Strided, start: Matrix, out: Matrix, relu: Flag) -> None:
    """Compute out = start + a @ b, and then a ReLU if asked, for any `b`.

    It works in blocks of `b` that fit the cache. `start` may be `out` itself, one row, or `ZERO`.
    """
    ready = b.strides[1] == 4 and b.shape[1] % WIDTH == 0 and b.shape[1] <= _COLUMNS
    depth = len(b) if 0 < len(b) < 2 * _DEPTH else _DEPTH
    for k in range(0, max(1, len(b)), depth):
        for j in range(0, b.shape[1], _COLUMNS):
            rows, columns = slice(k, k + depth), slice(j, j + _COLUMNS)
            block = b[rows, columns] if ready else padded(b[rows, columns])
            so_far = (out if k else start)[:, columns]
            is_last = k + depth >= len(b)
            multiply_padded(a[:, rows], block, so_far, out[:, columns], relu and is_last)
