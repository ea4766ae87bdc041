"""A vector type for Numba kernels.

Vectors have any power of two of lanes, and LLVM fits them to the processor's registers. Operators work lane
by lane, and a scalar operand stands for all lanes. Indices are flat, in elements, and are not checked.
Floating-point operations are never fused or reordered, so that every processor, and the GPU, agree.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from sparselets.cpu import target
from sparselets.cpu.target import Value, call, shuffle

Lanes = Any  # a vector, in a kernel's annotations
Typed = Any  # a Numba type, as an intrinsic receives it
Definition = tuple[Any, Callable[..., Any]]
primitive: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


class Vector(types.Type):
    def __init__(self, element: Typed, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")

    @property
    def llvm(self) -> ir.VectorType:
        if self.element == types.float32:
            return ir.VectorType(ir.FloatType(), self.lanes)
        return ir.VectorType(ir.IntType(getattr(self.element, "bitwidth", 1)), self.lanes)

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}{self.llvm.element.intrinsic_name}"

    @property
    def kind(self) -> int:
        """0 for signed, 1 for unsigned and 2 for floating-point lanes."""
        return 2 if self.element == types.float32 else 0 if getattr(self.element, "signed", False) else 1


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def define(result: Typed, arguments: tuple[Typed, ...], emit: Callable[..., Value]) -> Definition:
    """An intrinsic's signature and code, from `emit(context, builder, *values)`."""
    return result(*arguments), lambda context, builder, _, values: emit(context, builder, *values)


def broadcast(context: Any, builder: ir.IRBuilder, value: Value, given: Typed, wanted: Vector) -> Value:
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, wanted.element)
    first = builder.insert_element(wanted.llvm(ir.Undefined), scalar, ir.IntType(32)(0))
    return shuffle(builder, first, first, [0] * wanted.lanes)


def address(context: Any, builder: ir.IRBuilder, given: Typed, array: Value, at: Value, of: ir.Type) -> Value:
    data = context.make_array(given)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at], inbounds=True), of.as_pointer())


@primitive
def rolled(_: Any) -> Definition:
    """Emits nothing, but keeps LLVM from unrolling or vectorising the loop around it, which slows short loops."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    return define(types.void, (), lambda _, builder: builder.call(nothing, [], attrs=("readnone", "nounwind")) and None)


@primitive
def prefetch(_: Any, array: Typed, at: Typed, cache: Typed) -> Definition:
    """Into the first or the second cache. The index may be out of bounds."""

    def emit(context: Any, builder: ir.IRBuilder, data: Value, index: Value, _: Value) -> None:
        pointer = address(context, builder, array, data, index, ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(ir.IntType(32), (0, 4 - cache.literal_value, 1)))

    return define(types.void, (array, types.intp, cache), emit)


@primitive
def item(_: Any, array: Typed, at: Typed) -> Definition:
    """array.flat[at], without the test for a negative index."""

    def emit(context: Any, builder: ir.IRBuilder, data: Value, index: Value) -> Value:
        return builder.load(address(context, builder, array, data, index, context.get_data_type(array.dtype)))

    return define(array.dtype, (array, types.intp), emit)


@primitive
def load(_: Any, array: Typed, at: Typed, lanes: Typed) -> Definition:
    result = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: ir.IRBuilder, data: Value, index: Value, _: Value) -> Value:
        return builder.load(address(context, builder, array, data, index, result.llvm), align=1)

    return define(result, (array, types.intp, lanes), emit)


@primitive
def store(_: Any, array: Typed, at: Typed, vector: Vector) -> Definition:
    def emit(context: Any, builder: ir.IRBuilder, data: Value, index: Value, value: Value) -> None:
        builder.store(value, address(context, builder, array, data, index, vector.llvm), align=1)

    return define(types.void, (array, types.intp, vector), emit)


@primitive
def full(_: Any, lanes: Typed, scalar: Typed, dtype: Typed) -> Definition:
    result = Vector(dtype.dtype, lanes.literal_value)
    return define(result, (lanes, scalar, dtype), lambda c, b, _, x, __: broadcast(c, b, x, scalar, result))


@primitive
def lane_numbers(_: Any, lanes: Typed, dtype: Typed) -> Definition:
    result = Vector(dtype.dtype, lanes.literal_value)
    return define(result, (lanes, dtype), lambda *_: result.llvm(list(range(result.lanes))))


@primitive
def convert(_: Any, vector: Vector, dtype: Typed) -> Definition:
    """Like `astype`: floats are cut toward zero, and narrowed integers wrap."""
    result = Vector(dtype.dtype, vector.lanes)
    if 2 in (vector.kind, result.kind):
        name = "sitofp" if result.kind == 2 else "fptosi"
    elif result.llvm.element.width < vector.llvm.element.width:
        name = "trunc"
    else:
        name = ("sext", "zext")[vector.kind]
    return define(result, (vector, dtype), lambda _, builder, x, __: getattr(builder, name)(x, result.llvm))


@primitive
def view(_: Any, vector: Vector, dtype: Typed) -> Definition:
    """The same bits as lanes of another type."""
    result = Vector(dtype.dtype, vector.lanes * vector.element.bitwidth // dtype.dtype.bitwidth)
    return define(result, (vector, dtype), lambda _, builder, x, __: builder.bitcast(x, result.llvm))


@primitive
def nearest(_: Any, vector: Vector) -> Definition:
    """Floats to the nearest int32, ties to even."""
    result = Vector(types.int32, vector.lanes)
    name = f"llvm.lrint.{result.suffix}.{vector.suffix}"
    return define(result, (vector,), lambda _, builder, x: call(builder, name, result.llvm, x))


@primitive
def sqrt(_: Any, vector: Vector) -> Definition:
    return define(vector, (vector,), lambda _, b, x: call(b, f"llvm.sqrt.{vector.suffix}", x.type, x))


@primitive
def absolute(_: Any, vector: Vector) -> Definition:
    """Of floats."""
    return define(vector, (vector,), lambda _, b, x: call(b, f"llvm.fabs.{vector.suffix}", x.type, x))


@primitive
def where(_: Any, mask: Vector, yes: Vector, no: Typed) -> Definition:
    return define(yes, (mask, yes, no), lambda c, b, m, x, y: b.select(m, x, broadcast(c, b, y, no, yes)))


def _compare(builder: ir.IRBuilder, symbol: str, vector: Vector, first: Value, second: Value) -> Value:
    return (builder.icmp_signed, builder.icmp_unsigned, builder.fcmp_ordered)[vector.kind](symbol, first, second)


def _extreme(symbol: str, first: Vector, second: Typed) -> Definition:
    def emit(context: Any, builder: ir.IRBuilder, x: Value, y: Value) -> Value:
        y = broadcast(context, builder, y, second, first)
        return builder.select(_compare(builder, symbol, first, x, y), x, y)

    return define(first, (first, second), emit)


@primitive
def maximum(_: Any, first: Vector, second: Typed) -> Definition:
    return _extreme(">", first, second)


@primitive
def minimum(_: Any, first: Vector, second: Typed) -> Definition:
    return _extreme("<", first, second)


def _reduction(name: str, vector: Vector) -> Definition:
    name = f"llvm.vector.reduce.{name}.{vector.suffix}"
    return define(vector.element, (vector,), lambda _, builder, x: call(builder, name, x.type.element, x))


@primitive
def largest(_: Any, vector: Vector) -> Definition:
    """The largest lane of signed integers."""
    return _reduction("smax", vector)


@primitive
def total(_: Any, vector: Vector) -> Definition:
    """The sum of integer lanes."""
    return _reduction("add", vector)


@primitive
def bits(_: Any, mask: Vector) -> Definition:
    """A mask as an integer, with lane 0 in the lowest bit."""
    packed = ir.IntType(mask.lanes)
    return define(types.int64, (mask,), lambda _, b, x: b.zext(b.bitcast(x, packed), ir.IntType(64)))


@primitive
def lowest_bit(_: Any, number: Typed) -> Definition:
    return define(types.int64, (types.int64,), lambda _, builder, x: builder.cttz(x, ir.IntType(1)(1)))


@primitive
def dot(_: Any, sums: Vector, cells: Typed, weights: Typed) -> Definition:
    """In each 32-bit lane: sums + the dot product of four 7-bit features and four signed 8-bit weights."""

    def emit(context: Any, builder: ir.IRBuilder, x: Value, y: Value, z: Value) -> Value:
        y, z = broadcast(context, builder, y, cells, sums), broadcast(context, builder, z, weights, sums)
        return target.dot(builder, x, y, z)

    return define(sums, (sums, cells, weights), emit)


@primitive
def multiply_fraction(_: Any, values: Vector, fraction: Typed) -> Definition:
    """int16 lanes times fraction / 2¹⁵, rounded."""

    def emit(context: Any, builder: ir.IRBuilder, x: Value, y: Value) -> Value:
        return target.multiply_fraction(builder, x, broadcast(context, builder, y, fraction, values))

    return define(values, (values, fraction), emit)


def _register(function: Callable[..., Any], operation: str | tuple[str, ...]) -> None:
    """An operator, as a comparison's symbol or as the instruction for each kind of lane."""

    def typer(first, second):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202  (Numba compares signatures)
        vectors = {each for each in (first, second) if isinstance(each, Vector)}
        if len(vectors) != 1:
            return None
        vector = vectors.pop()
        return Vector(types.boolean, vector.lanes) if isinstance(operation, str) else vector

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Value]) -> Value:
        vector = next(each for each in signature.args if isinstance(each, Vector))
        x, y = (broadcast(context, builder, *each, vector) for each in zip(values, signature.args, strict=True))
        if isinstance(operation, str):
            return _compare(builder, operation, vector, x, y)
        return getattr(builder, operation[vector.kind])(x, y)

    type_callable(function)(lambda _: typer)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *operands)(lower)


for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _register(getattr(operator, _name), _symbol)
for _name, _instructions in {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": ("sdiv", "udiv", "fdiv"),
    "lshift": ("shl", "shl"),
    "rshift": ("ashr", "lshr"),
    "and_": ("and_", "and_"),
    "or_": ("or_", "or_"),
}.items():
    _register(getattr(operator, _name), _instructions)
    _register(getattr(operator, "i" + _name.rstrip("_")), _instructions)
