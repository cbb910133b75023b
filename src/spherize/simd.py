"""Vectors for Numba, which let a kernel keep its values in registers.

LLVM splits a vector into as many registers as the processor needs. Arrays are contiguous, and are indexed
as if flat, without a check. One of int16 holds bfloat16, which Numba lacks.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

DOUBLES = 8


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, bits: int = 32) -> None:
        self.count, self.bits = count, bits
        super().__init__(f"Lanes({count}, {bits})")


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = ir.FloatType() if lanes.bits == 32 else ir.DoubleType()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


@intrinsic
def zeros(typing: Any, width: Any) -> Any:
    """As many lanes of float32 as the tuple `width` is long. A kernel is compiled once for each length."""
    lanes = Lanes(len(width))
    return lanes(width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def doubles(typing: Any, value: Any) -> Any:
    """A float64 in each of `DOUBLES` lanes."""
    return _filled(Lanes(DOUBLES, 64), value)


@intrinsic
def splat3(typing: Any, value: Any) -> Any:
    """A float of either size in three lanes."""
    return _filled(Lanes(3, value.bitwidth), value)


@intrinsic
def load(typing: Any, like: Lanes, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_pointer(context, builder, array, args[1], args[2], like.count), align=1)
        if array.dtype == types.uint8:
            return builder.uitofp(values, args[0].type)
        if array.dtype != types.int16:
            return builder.fpext(values, args[0].type)
        bits = builder.zext(values, ir.VectorType(ir.IntType(32), like.count))
        return builder.bitcast(builder.shl(bits, bits.type(16)), args[0].type)

    return like(like, array, at), build


@intrinsic
def store(typing: Any, lanes: Lanes, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = args[0]
        if array.dtype == types.uint8:  # toward zero
            values = builder.fptoui(values, ir.VectorType(ir.IntType(8), lanes.count))
        elif array.dtype != types.int16:
            values = builder.fptrunc(values, ir.VectorType(context.get_data_type(array.dtype), lanes.count))
        else:  # to the nearest, and a tie to the even one
            words = ir.VectorType(ir.IntType(32), lanes.count)
            bits = builder.bitcast(values, words)
            half = builder.add(builder.and_(builder.lshr(bits, words(16)), words(1)), words(0x7FFF))
            rounded = builder.lshr(builder.add(bits, half), words(16))
            values = builder.trunc(rounded, ir.VectorType(ir.IntType(16), lanes.count))
        builder.store(values, _pointer(context, builder, array, args[1], args[2], lanes.count), align=1)

    return types.void(lanes, array, at), build


@intrinsic
def add_product(typing: Any, total: Lanes, lanes: Lanes, factor: Any) -> Any:
    """total + lanes · factor, where the factor is lanes too, or one number of their type."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[1], _spread(builder, args[2], args[0].type), flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return total(total, lanes, factor), build


@intrinsic
def times(typing: Any, lanes: Lanes, others: Lanes) -> Any:
    return lanes(lanes, others), lambda context, builder, signature, args: builder.fmul(*args)


@intrinsic
def where_less(typing: Any, lanes: Lanes, bound: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` where `lanes` < `bound`. Any but the first can be one number."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right, *choices = (_spread(builder, value, args[0].type) for value in args)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return lanes(lanes, bound, chosen, otherwise), build


@intrinsic
def minimum(typing: Any, values: Any, others: Any) -> Any:
    """Neither side may hold NaN."""
    return values(values, others), lambda context, builder, _, args: _call(
        builder, "minnum", args[0].type, args
    )


@intrinsic
def maximum(typing: Any, values: Any, others: Any) -> Any:
    return values(values, others), lambda context, builder, _, args: _call(
        builder, "maxnum", args[0].type, args
    )


@intrinsic
def extremes(typing: Any, lanes: Lanes) -> Any:
    """The least and the greatest of some doubles."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        ends = [_call(builder, f"vector.reduce.{name}", ir.DoubleType(), args) for name in ("fmin", "fmax")]
        return context.make_tuple(builder, signature.return_type, ends)

    return types.UniTuple(types.float64, 2)(lanes), build


def _filled(lanes: Lanes, value: Any) -> Any:
    return lanes(value), lambda context, builder, _, args: _spread(
        builder, args[0], context.get_value_type(lanes)
    )


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    kind = args[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(result, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args, fastmath=["nnan", "nsz"])


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int) -> Any:
    first = builder.gep(cgutils.create_struct_proxy(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())
