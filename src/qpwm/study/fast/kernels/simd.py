"""SIMD vectors, each as many floats as one of the processor's registers holds, as a type for Numba.

LLVM turns the same code into AVX-512, AVX2 or NEON. Numba's vectoriser does poorly on rows this
short, and not at all on `exp`. Kernels use `load`, `store`, arithmetic and the functions at the
end. A function that "emits" runs while a kernel is compiled, and writes its LLVM instructions.
"""

import operator
from collections.abc import Callable
from math import log as ln
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from qpwm.kernels.compiling import FEATURES

WIDTH = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4
FLOATS, INTS = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), ir.IntType(32)))
_ZEROS, _ALIGNMENT = FLOATS(None), INTS.element(4)

Simd = Any  # a vector of WIDTH floats; or a number, which then fills one


class _SimdType(types.Type):
    """Numba's type for one SIMD vector."""


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):
    """Tells Numba to hold a SIMD vector as one LLVM vector, and so in a register."""

    def __init__(self, manager: Any, kind: _SimdType) -> None:
        super().__init__(manager, kind, FLOATS)


_SIMD = _SimdType("simd")


def _emit_call(
    builder: ir.IRBuilder, name: str, *values: ir.Value, result: ir.Type = FLOATS
) -> ir.Value:
    """Emit a call of the LLVM intrinsic that has this name."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit a SIMD vector that has one value in every entry."""
    empty = ir.VectorType(value.type, WIDTH)(None)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, INTS.element(0)), empty, INTS(None)
    )


def emit_fma(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    """Emit x * y + z for three vectors, as one instruction where the processor has it."""
    return _emit_call(builder, f"llvm.fmuladd.v{WIDTH}f32", *values)


def emit_at_least(builder: ir.IRBuilder, x: ir.Value, floor: ir.Value) -> ir.Value:
    """Emit the maximum of x and `floor`. A NaN in x stays one, so that divergence is seen."""
    return builder.select(builder.fcmp_ordered("<", x, floor), floor, x)


def _emit_if_positive(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    """Emit a choice of y's entries where those of x are positive, and zeros elsewhere."""
    return builder.select(builder.fcmp_ordered(">", x, _ZEROS), y, _ZEROS)


def _emit_sum(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit the sum of a vector's entries, added in pairs."""
    for bit in range(WIDTH.bit_length() - 1):
        partners = INTS([i ^ (1 << bit) for i in range(WIDTH)])
        x = builder.fadd(x, builder.shuffle_vector(x, x, partners))
    return builder.extract_element(x, INTS.element(0))


def _overload(function: Callable, arity: int, emit: Callable, result: Any = _SIMD) -> Any:
    """Let kernels call `function` on SIMD vectors and numbers, as the code that `emit` writes."""

    def typer(*kinds: Any) -> Any:
        """Give the result's type if these operands are numbers and at least one vector."""
        known = all(kind == _SIMD or isinstance(kind, types.Number) for kind in kinds)
        return result if known and _SIMD in kinds else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        """Emit the function's code, after broadcasting any operand that is a number."""
        operands = []
        for value, kind in zip(values, signature.args, strict=True):
            if kind != _SIMD:
                value = broadcast(builder, context.cast(builder, value, kind, types.float32))
            operands.append(value)
        return emit(builder, *operands)

    # Numba reads a typer's arguments from its signature, so that cannot be `*kinds`.
    typers = lambda x: typer(x), lambda x, y: typer(x, y), lambda x, y, z: typer(x, y, z)
    type_callable(function)(lambda _: typers[arity - 1])
    for position in range(arity):  # of the first operand that is a vector
        before, after = [types.Number] * position, [types.Any] * (arity - position - 1)
        lower_builtin(function, *before, _SIMD, *after)(lower)
    return function


def _simd_function(arity: int, emit: Callable, result: Any = _SIMD) -> Any:
    """Make a new function of SIMD vectors, which only kernels can call, from its `emit`."""
    return _overload(lambda *_: None, arity, emit, result)


for _operator, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _overload(getattr(operator, _operator), 2, getattr(ir.IRBuilder, _name))
fma = _simd_function(3, emit_fma)  # x * y + z
at_least = _simd_function(2, emit_at_least)  # max(x, y)
if_positive = _simd_function(2, _emit_if_positive)  # y where x > 0, and else 0
absolute = _simd_function(1, lambda b, x: _emit_call(b, f"llvm.fabs.v{WIDTH}f32", x))
sum_of = _simd_function(1, _emit_sum, types.float32)  # one number: the sum of x's entries
# A float's 32 bits read as a whole number, and the reverse, which give access to its exponent.
_bits_as_number = _simd_function(1, lambda b, x: b.sitofp(b.bitcast(x, INTS), FLOATS))
_number_as_bits = _simd_function(1, lambda b, x: b.bitcast(b.fptosi(x, INTS), FLOATS))


class SimdMatrix:
    """A kernel's matrix at compile time, which emits the loads and stores of its SIMD vectors.

    A vector's entries past the end of a row read as 0, and are not written.
    """

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> None:
        array, self._builder = context.make_array(kind)(context, builder, value), builder
        self._data = array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self._strides = cgutils.unpack_tuple(builder, array.strides)

    def address(self, i: ir.Value, j: ir.Value) -> ir.Value:
        """Emit a pointer to the entry (i, j)."""
        b = self._builder
        offset = b.add(b.mul(i, self._strides[0]), b.mul(j, self._strides[1]))
        return b.bitcast(b.gep(b.bitcast(self._data, cgutils.voidptr_t), [offset]), self._data.type)

    def rows(self, first: ir.Value, count: int) -> list[ir.Value]:
        """Emit the numbers of `count` rows from `first` on. Those past the end repeat the last."""
        b, last = self._builder, self._builder.sub(self.shape[0], first.type(1))
        rows = (b.add(first, first.type(n)) for n in range(count))
        return [b.select(b.icmp_signed("<", row, last), row, last) for row in rows]

    def load(self, i: ir.Value, j: ir.Value) -> ir.Value:
        """Emit a read of the vector that starts at (i, j)."""
        b, (pointer, mask, fits) = self._builder, self._vector_at(i, j)
        result = cgutils.alloca_once(b, FLOATS)
        with b.if_else(fits, likely=True) as (whole, masked):
            with whole:
                b.store(b.load(pointer, align=4), result)
            with masked:
                name = f"llvm.masked.load.v{WIDTH}f32.p0"
                b.store(_emit_call(b, name, pointer, _ALIGNMENT, mask, _ZEROS), result)
        return b.load(result)

    def store(self, i: ir.Value, j: ir.Value, vector: ir.Value) -> None:
        """Emit a write of a vector to the entries from (i, j) on."""
        b, (pointer, mask, fits) = self._builder, self._vector_at(i, j)
        with b.if_else(fits, likely=True) as (whole, masked):
            with whole:
                b.store(vector, pointer, align=4)
            with masked:
                name = f"llvm.masked.store.v{WIDTH}f32.p0"
                _emit_call(b, name, vector, pointer, _ALIGNMENT, mask, result=ir.VoidType())

    def _vector_at(self, i: ir.Value, j: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
        """Emit a vector's address, the mask of its entries in the row, and whether to skip that."""
        b = self._builder
        pointer, left = b.bitcast(self.address(i, j), FLOATS.as_pointer()), b.sub(self.shape[1], j)
        positions = INTS(list(range(WIDTH)))
        mask = b.icmp_signed("<", positions, broadcast(b, b.trunc(left, INTS.element)))
        # Only AVX-512 masks at no cost.
        fits = b.icmp_signed(">=", left, left.type(WIDTH)) if WIDTH < 16 else cgutils.false_bit
        return pointer, mask, fits


@intrinsic
def load(_: Any, matrix: Any, i: Any, j: Any) -> Any:
    """In a kernel, `load(matrix, i, j)` reads the SIMD vector of row i from column j on."""

    def emit_load(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        """Emit the instructions that read the vector."""
        return SimdMatrix(context, builder, matrix, values[0]).load(*values[1:])

    return _SIMD(matrix, types.intp, types.intp), emit_load


@intrinsic
def store(_: Any, matrix: Any, i: Any, j: Any, vector: Any) -> Any:
    """In a kernel, `store(matrix, i, j, vector)` writes a SIMD vector to row i from column j on."""

    def emit_store(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        """Emit the instructions that write the vector."""
        SimdMatrix(context, builder, matrix, values[0]).store(*values[1:])

    return types.void(matrix, types.intp, types.intp, _SIMD), emit_store


_inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
_ROUNDER = 1.5 * 2**23  # adding this and taking it away rounds a float to a whole number
_LN_2 = ln(2)


@_inlined
def exp(x: Simd) -> Simd:
    """Compute e^x for x up to 80, to a few units in the last place.

    With x = n ln 2 + r, that is 2^n times a Taylor series in the small r.
    """
    x = at_least(x, -80)
    n = fma(x, 1 / _LN_2, _ROUNDER) - _ROUNDER
    r = fma(n, -_LN_2, x)
    tail = fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 1 / 2)
    return fma(fma(tail, r, 1), r, 1) * _number_as_bits((n + 127) * 2**23)


@_inlined
def log(x: Simd) -> Simd:
    """Compute the natural logarithm of positive x, from its exponent and a series for the rest."""
    n = (fma(_bits_as_number(x), 2.0**-23, -127) + _ROUNDER) - _ROUNDER
    near_1 = x * _number_as_bits((127 - n) * 2**23)
    s = (near_1 - 1) / (near_1 + 1)
    t = s * s
    return fma(n, _LN_2, s * fma(fma(fma(fma(t, 2 / 9, 2 / 7), t, 2 / 5), t, 2 / 3), t, 2))


@_inlined
def sigmoid(x: Simd) -> Simd:
    """Compute the logistic function 1 / (1 + e^-x), with no overflow."""
    return 1 / (1 + exp(0 - at_least(x, -80)))


@_inlined
def softplus(x: Simd) -> Simd:
    """Compute log(1 + e^x), with no overflow."""
    return at_least(x, 0) + log(1 + exp(0 - absolute(x)))
