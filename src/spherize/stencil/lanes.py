"""Vectors of float32 for Numba, which lets a kernel keep its sums in registers.

LLVM splits a vector into as many registers as the processor needs. Arrays are contiguous, and are indexed
as if flat, without a check. One of int16 holds bfloat16, which Numba lacks.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.count))


@intrinsic
def zeros(typing: Any, width: Any) -> Any:
    """As many lanes as the tuple `width` is long. A kernel is compiled once for each length."""
    lanes = Lanes(len(width))
    return lanes(width), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def load(typing: Any, like: Lanes, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_pointer(context, builder, array, args[1], args[2], like.count), align=2)
        if array.dtype == types.float32:
            return values
        bits = builder.zext(values, ir.VectorType(ir.IntType(32), like.count))
        return builder.bitcast(builder.shl(bits, bits.type(16)), args[0].type)

    return like(like, array, at), build


@intrinsic
def store(typing: Any, lanes: Lanes, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = args[0]
        if array.dtype != types.float32:  # to the nearest, and a tie to the even one
            words = ir.VectorType(ir.IntType(32), lanes.count)
            bits = builder.bitcast(values, words)
            half = builder.add(builder.and_(builder.lshr(bits, words(16)), words(1)), words(0x7FFF))
            rounded = builder.lshr(builder.add(bits, half), words(16))
            values = builder.trunc(rounded, ir.VectorType(ir.IntType(16), lanes.count))
        builder.store(values, _pointer(context, builder, array, args[1], args[2], lanes.count), align=2)

    return types.void(lanes, array, at), build


@intrinsic
def add_product(typing: Any, total: Lanes, lanes: Lanes, factor: Any) -> Any:
    """total + lanes · factor, where the factor is lanes too, or one float32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.fmul(args[1], _spread(builder, args[2], args[0].type), flags=["contract"])
        return builder.fadd(args[0], product, flags=["contract"])

    return total(total, lanes, factor), build


@intrinsic
def times(typing: Any, lanes: Lanes, others: Lanes) -> Any:
    return lanes(lanes, others), lambda context, builder, signature, args: builder.fmul(*args)


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int) -> Any:
    first = builder.gep(cgutils.create_struct_proxy(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())
