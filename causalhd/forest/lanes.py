"""A few float64 sums that kernels hold, add and compare as one vector.

numba does not vectorise a loop of four, and adding a row's statistics to a bin is most of a forest's
work. The number of lanes is the length of a tuple, which numba knows when it compiles. Arrays are
contiguous and read as consecutive vectors, without a bounds check.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from causalhd.arrays import Array

_FREELY = ("reassoc", "contract")


def width(count: int) -> tuple[int, ...]:
    """The tuple that stands for at least `count` lanes."""
    return (0,) * (count + -count % 4)


def padded(*columns: Array) -> Array:
    """Columns and blocks side by side, then zeros up to a whole number of vectors in each row."""
    count = sum(column[0].size for column in columns)
    return np.ascontiguousarray(np.column_stack([*columns, np.zeros((len(columns[0]), -count % 4))]), dtype=float)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: Lanes) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    first = builder.gep(data, [builder.mul(index, index.type(lanes.count))])
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _operation(result: Any, operands: tuple[Any, ...], build: Callable[..., Any]) -> Any:
    return result(*operands), lambda context, builder, signature, arguments: build(builder, *arguments)


@intrinsic
def zero(typing: Any, shape: Any) -> Any:
    vector = ir.VectorType(ir.DoubleType(), len(shape))
    return _operation(Lanes(len(shape)), (shape,), lambda builder, _: ir.Constant(vector, None))


@intrinsic
def load(typing: Any, array: Any, index: Any, shape: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, signature.return_type), align=8)

    return Lanes(len(shape))(array, index, shape), build


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments, lanes), align=8)
        return context.get_dummy_value()

    return types.void(array, index, lanes), build


@intrinsic
def add(typing: Any, first: Any, second: Any) -> Any:
    return _operation(first, (first, second), lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def lane(typing: Any, lanes: Any, index: Any) -> Any:
    return _operation(types.float64, (lanes, types.intp), lambda builder, a, i: builder.extract_element(a, i))


@intrinsic
def dot(typing: Any, first: Any, second: Any) -> Any:
    def build(builder: Any, a: Any, b: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType(), a.type])
        total = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{first.count}f64")
        return builder.call(total, [ir.DoubleType()(-0.0), builder.fmul(a, b)], fastmath=_FREELY)

    return _operation(types.float64, (first, second), build)


@intrinsic
def between(typing: Any, low: Any, lanes: Any, high: Any) -> Any:
    """Whether low <= lanes <= high in every lane."""

    def build(builder: Any, a: Any, b: Any, c: Any) -> Any:
        bits = ir.IntType(lanes.count)
        inside = builder.and_(builder.fcmp_ordered("<=", a, b), builder.fcmp_ordered("<=", b, c))
        return builder.icmp_unsigned("==", builder.bitcast(inside, bits), bits(-1))

    return _operation(types.boolean, (low, lanes, high), build)


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest bit that is set; 64 if none is."""
    return _operation(types.int64, (types.int64,), lambda builder, a: builder.cttz(a, cgutils.false_bit))
