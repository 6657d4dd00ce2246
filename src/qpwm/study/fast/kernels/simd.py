"""As many numbers as one of the processor's vector registers holds, as a type for Numba.

LLVM turns the same code into AVX-512, AVX2 or NEON. Numba's own vectoriser does poorly on rows
this short, and not at all on `exp`.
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
FLOATS, INTS = (ir.VectorType(one, WIDTH) for one in (ir.FloatType(), ir.IntType(32)))

Lanes = Any  # or a number, which then fills them all


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, FLOATS)


_LANES = _Lanes("lanes")


def call(builder: ir.IRBuilder, name: str, *values: ir.Value, result: ir.Type = FLOATS) -> ir.Value:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    empty = ir.VectorType(value.type, WIDTH)(None)
    return builder.shuffle_vector(
        builder.insert_element(empty, value, INTS.element(0)), empty, INTS(None)
    )


def multiply_add(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    return call(builder, f"llvm.fmuladd.v{WIDTH}f32", *values)


def no_less(builder: ir.IRBuilder, x: ir.Value, floor: ir.Value) -> ir.Value:
    """A NaN stays one, so that divergence is seen."""
    return builder.select(builder.fcmp_ordered("<", x, floor), floor, x)


def _add_up(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    for bit in range(WIDTH.bit_length() - 1):
        x = builder.fadd(
            x, builder.shuffle_vector(x, x, INTS([i ^ 1 << bit for i in range(WIDTH)]))
        )
    return builder.extract_element(x, INTS.element(0))


def _define(function: Callable, arity: int, emit: Callable, result: Any = _LANES) -> Any:
    """Teach Numba a function of lanes and numbers, by the instructions that `emit` writes."""

    def typer(*kinds: Any) -> Any:
        known = all(kind == _LANES or isinstance(kind, types.Number) for kind in kinds)
        return result if known and _LANES in kinds else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(
            builder,
            *(
                x
                if kind == _LANES
                else spread(builder, context.cast(builder, x, kind, types.float32))
                for x, kind in zip(values, signature.args, strict=True)
            ),
        )

    typers = lambda x: typer(x), lambda x, y: typer(x, y), lambda x, y, z: typer(x, y, z)
    type_callable(function)(lambda _: typers[arity - 1])
    for at in range(arity):
        lower_builtin(function, *[types.Number] * at, _LANES, *[types.Any] * (arity - at - 1))(
            lower
        )
    return function


def _new(arity: int, emit: Callable, result: Any = _LANES) -> Any:
    return _define(lambda *_: None, arity, emit, result)


for _operator, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _operator), 2, getattr(ir.IRBuilder, _name))
fma, at_least = _new(3, multiply_add), _new(2, no_less)
sqrt = _new(1, lambda b, x: call(b, f"llvm.sqrt.v{WIDTH}f32", x))
size_of = _new(1, lambda b, x: call(b, f"llvm.fabs.v{WIDTH}f32", x))
if_positive = _new(
    2, lambda b, x, y: b.select(b.fcmp_ordered(">", x, FLOATS(None)), y, FLOATS(None))
)
total = _new(1, _add_up, types.float32)
_bits = _new(1, lambda b, x: b.sitofp(b.bitcast(x, INTS), FLOATS))
_of_bits = _new(1, lambda b, x: b.bitcast(b.fptosi(x, INTS), FLOATS))


class Cells:
    """A matrix while code is being written. Lanes past a row's end read as 0, and are not kept."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> None:
        array, self._builder = context.make_array(kind)(context, builder, value), builder
        self._data = array.data
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self._strides = cgutils.unpack_tuple(builder, array.strides)

    def at(self, i: ir.Value, j: ir.Value) -> ir.Value:
        b = self._builder
        offset = b.add(b.mul(i, self._strides[0]), b.mul(j, self._strides[1]))
        return b.bitcast(b.gep(b.bitcast(self._data, cgutils.voidptr_t), [offset]), self._data.type)

    def rows(self, first: ir.Value, count: int) -> list[ir.Value]:
        """Those past the end repeat the last."""
        b, last = self._builder, self._builder.sub(self.shape[0], first.type(1))
        rows = (b.add(first, first.type(n)) for n in range(count))
        return [b.select(b.icmp_signed("<", row, last), row, last) for row in rows]

    def lanes(self, i: ir.Value, j: ir.Value, value: ir.Value | None = None) -> ir.Value:
        """Those from (i, j) on are read, or given a value."""
        b, align = self._builder, INTS.element(4)
        at, left = b.bitcast(self.at(i, j), FLOATS.as_pointer()), b.sub(self.shape[1], j)
        mask = b.icmp_signed("<", INTS(list(range(WIDTH))), spread(b, b.trunc(left, align.type)))
        slot, name = cgutils.alloca_once(b, FLOATS), f"v{WIDTH}f32.p0"
        # Only AVX-512 masks at no cost.
        whole = b.icmp_signed(">=", left, left.type(WIDTH)) if WIDTH < 16 else cgutils.false_bit
        with b.if_else(whole, likely=True) as (plainly, masked):
            with plainly:
                b.store(value, at, align=4) if value else b.store(b.load(at, align=4), slot)
            with masked:
                if value:
                    call(
                        b, f"llvm.masked.store.{name}", value, at, align, mask, result=ir.VoidType()
                    )
                else:
                    b.store(
                        call(b, f"llvm.masked.load.{name}", at, align, mask, FLOATS(None)), slot
                    )
        return b.load(slot)


@intrinsic
def load(_: Any, matrix: Any, i: Any, j: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return Cells(context, builder, matrix, values[0]).lanes(*values[1:])

    return _LANES(matrix, types.intp, types.intp), emit


@intrinsic
def store(_: Any, matrix: Any, i: Any, j: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        Cells(context, builder, matrix, values[0]).lanes(*values[1:])

    return types.void(matrix, types.intp, types.intp, _LANES), emit


_inner = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
_ROUND, _LN_2 = 1.5 * 2**23, ln(2)  # adding the first leaves no fraction


@_inner
def exp(x: Lanes) -> Lanes:
    """For x up to 80, to a few units in the last place."""
    x = at_least(x, -80)
    n = fma(x, 1 / _LN_2, _ROUND) - _ROUND
    r = fma(n, -_LN_2, x)
    tail = fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 1 / 2)
    return fma(fma(tail, r, 1), r, 1) * _of_bits((n + 127) * 2**23)


@_inner
def log(x: Lanes) -> Lanes:
    n = (fma(_bits(x), 2.0**-23, -127) + _ROUND) - _ROUND
    near_1 = x * _of_bits((127 - n) * 2**23)
    s = (near_1 - 1) / (near_1 + 1)
    t = s * s
    return fma(n, _LN_2, s * fma(fma(fma(fma(t, 2 / 9, 2 / 7), t, 2 / 5), t, 2 / 3), t, 2))


@_inner
def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(0 - at_least(x, -80)))


@_inner
def softplus(x: Lanes) -> Lanes:
    return at_least(x, 0) + log(1 + exp(0 - size_of(x)))
