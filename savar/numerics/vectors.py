"""Short vectors for kernels, so that one instruction serves several runs.

A vector holds floats (with + − * < <= >), words (+ * & | ^ << >>) or truth values. These operators
and the functions here take plain numbers too, so the same code serves one run or many, and gives
each the same bits. numba's own vectoriser leaves short nested loops, and `exp`, as they are.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from savar.numerics.jit import inlined

Vector = Any  # or a plain number

WIDTH = 8  # LLVM splits a vector that is wider than the processor's registers

_ROUNDER = 1.5 * 2.0**52  # A sum with this is rounded to a whole number, which its last bits hold.
_EXP2 = tuple(Chebyshev.interpolate(np.exp2, 7, [-0.5, 0.5]).convert(kind=Polynomial).coef.tolist())

_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic  # Callers omit the first parameter.


class _Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, _Vector) else types.unliteral(kind)


def _shaped(element: Any, *operands: Any) -> Any:
    """The type of a result: a vector if any operand is one."""
    return _Vector(element) if any(isinstance(each, _Vector) for each in operands) else element


def _all_as(context: Any, builder: Any, kind: Any, given: Any, values: Any) -> list[Any]:
    """The values as this type. A plain number is converted, and repeated to fill a vector."""

    def converted(own: Any, value: Any) -> Any:
        if own == kind:
            return value
        value = context.cast(builder, value, own, _element(kind))
        if not isinstance(kind, _Vector):
            return value
        vector = context.get_value_type(kind)(ir.Undefined)
        for position in range(WIDTH):
            vector = builder.insert_element(vector, value, cgutils.int32_t(position))
        return vector

    return [converted(*each) for each in zip(given, values, strict=True)]


def _define(function: Any, floats: Any = None, words: Any = None, result: Any = None) -> None:
    """Teach numba an operator between a vector and a vector or number, by its LLVM instructions."""
    instructions = {types.float64: floats, types.uint64: words}

    def vector_in(*operands: Any) -> Any:
        return next((each for each in operands if isinstance(each, _Vector)), None)

    def result_type(left: Any, right: Any) -> Any:
        vector = vector_in(left, right)
        return vector and instructions.get(vector.element) and _Vector(result or vector.element)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = vector_in(*signature.args)
        operands = _all_as(context, builder, kind, signature.args, values)
        return instructions[kind.element](builder, *operands)

    type_callable(function)(lambda _: result_type)
    for operands in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(function, *operands)(generate)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


_define(operator.add, floats=ir.IRBuilder.fadd, words=ir.IRBuilder.add)
_define(operator.sub, floats=ir.IRBuilder.fsub)
_define(operator.mul, floats=ir.IRBuilder.fmul, words=ir.IRBuilder.mul)
_define(operator.lt, floats=_comparison("<"), result=types.boolean)
_define(operator.le, floats=_comparison("<="), result=types.boolean)
_define(operator.gt, floats=_comparison(">"), result=types.boolean)
_define(operator.and_, words=ir.IRBuilder.and_)
_define(operator.or_, words=ir.IRBuilder.or_)
_define(operator.xor, words=ir.IRBuilder.xor)
_define(operator.lshift, words=ir.IRBuilder.shl)
_define(operator.rshift, words=ir.IRBuilder.lshr)


def _conversion(element: Any, instruction: Callable[..., Any]) -> Any:
    def convert(_: Any, source: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return instruction(builder, values[0], context.get_value_type(signature.return_type))

        return _shaped(element, source)(source), generate

    return _intrinsic(convert)


as_float = _conversion(types.float64, ir.IRBuilder.sitofp)  # of a word below 2⁶³
bits_of = _conversion(types.uint64, ir.IRBuilder.bitcast)
with_bits = _conversion(types.float64, ir.IRBuilder.bitcast)


def _repeat_first(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _all_as(context, builder, signature.return_type, signature.args[:1], values[:1])[0]


@_intrinsic
def spread(_: Any, number: Any) -> Any:
    """A vector of this number."""
    return _Vector(_element(number))(number), _repeat_first


@_intrinsic
def full(_: Any, number: Any, like: Any) -> Any:
    """This number, spread if `like` is a vector."""
    return _shaped(_element(number), like)(number, like), _repeat_first


@_intrinsic
def width(_: Any, vector: Any) -> Any:
    """WIDTH, or 1 for a plain number, which is its own only item."""
    count = WIDTH if isinstance(vector, _Vector) else 1
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, count)


@_intrinsic
def item(_: Any, vector: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values) if isinstance(vector, _Vector) else values[0]

    return _element(vector)(vector, types.intp), generate


@_intrinsic
def with_item(_: Any, vector: Any, position: Any, number: Any) -> Any:
    """A copy, with this number at this position."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole, at, new = values
        return builder.insert_element(whole, new, at) if isinstance(vector, _Vector) else new

    return vector(vector, types.intp, _element(vector)), generate


def _pointer(context: Any, builder: Any, array: Any, values: Any, kind: Any) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    pointer = builder.gep(data, [values[1]])
    return builder.bitcast(pointer, context.get_value_type(kind).as_pointer())


@_intrinsic
def load(_: Any, array: Any, at: Any, like: Any) -> Any:
    """From a flat, contiguous array: item `at` or, if `like` is a vector, those from it on."""
    kind = _shaped(array.dtype, like)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values, kind), align=8)

    return kind(array, types.intp, like), generate


@_intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    """The reverse of `load`. Neither checks bounds, even under NUMBA_BOUNDSCHECK."""
    kind = _shaped(array.dtype, vector)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values, kind), align=8)

    return types.void(array, types.intp, kind), generate


@_intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """A choice without a branch."""
    kind = _shaped(_element(yes), condition, yes, no)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        options = _all_as(context, builder, kind, signature.args[1:], values[1:])
        chosen = builder.select(values[0], *options)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(condition, yes, no), generate


@_intrinsic
def anywhere(_: Any, condition: Any) -> Any:
    """Whether it holds for some item."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(WIDTH if isinstance(condition, _Vector) else 1)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(condition), generate


@_intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """One instruction, and one rounding, on a processor that has it."""
    kind = _shaped(types.float64, left, right, addend)
    name = f"llvm.fmuladd.v{WIDTH}f64" if isinstance(kind, _Vector) else "llvm.fmuladd.f64"

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _all_as(context, builder, kind, signature.args, values)
        form = ir.FunctionType(operands[0].type, [each.type for each in operands])
        return builder.call(cgutils.get_or_insert_function(builder.module, form, name), operands)

    return kind(left, right, addend), generate


@inlined
def exp2(x: Vector) -> Vector:
    """2ˣ for |x| ≤ 1000, to a relative 10⁻¹⁰: a power of two, times a polynomial in the rest."""
    rounded = x + _ROUNDER
    rest, factor = x - (rounded - _ROUNDER), full(_EXP2[-1], x)
    for k in range(len(_EXP2) - 2, -1, -1):
        factor = multiply_add(factor, rest, _EXP2[k])
    return with_bits(bits_of(factor) + (bits_of(rounded) << np.uint64(52)))
