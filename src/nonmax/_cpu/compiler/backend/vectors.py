"""The instructions behind the vector intrinsics, as generic LLVM vectors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from nonmax._cpu.compiler.intrinsics import LANES


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), LANES))


def _dtype(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, Lanes) else types.unliteral(kind)


def _common(typing: Any, *kinds: Any) -> Any:
    lanes = [kind for kind in kinds if isinstance(kind, Lanes)]
    return lanes[0] if lanes else typing.unify_types(*map(types.unliteral, kinds))


def _coerce(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    vector = context.get_value_type(target)
    if not isinstance(source, Lanes):
        scalar = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(vector(ir.Undefined), scalar, cgutils.int32_t(0))
        return _shuffle(builder, first, first, [0] * LANES)
    if value.type == vector:
        return value
    old, new = source.dtype, target.dtype
    wider = new.bitwidth > old.bitwidth
    if isinstance(old, types.Float):
        to_float = builder.fpext if wider else builder.fptrunc
        return (to_float if isinstance(new, types.Float) else builder.fptosi)(value, vector)
    if isinstance(new, types.Float):
        return (builder.sitofp if old.signed else builder.uitofp)(value, vector)
    return ((builder.sext if old.signed else builder.zext) if wider else builder.trunc)(value, vector)


def _operands(context: Any, builder: Any, values: Any, kinds: Any, target: Any) -> list[Any]:
    return [_coerce(context, builder, *pair, target) for pair in zip(values, kinds, strict=True)]


def _compare(builder: Any, symbol: str, dtype: Any, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, left, right)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    compares = not instruction.isidentifier()

    @type_callable(operation)
    def result(typing: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            if isinstance(left, Lanes) or isinstance(right, Lanes):
                return Lanes(types.boolean) if compares else _common(typing, left, right)
            return None

        return typer

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    @lower_builtin(operation, types.Number, Lanes)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _common(None, *signature.args)
        left, right = _operands(context, builder, values, signature.args, lanes)
        if compares:
            return _compare(builder, instruction, lanes.dtype, left, right)
        prefix = "f" if isinstance(lanes.dtype, types.Float) else ""
        return getattr(builder, prefix + instruction)(left, right)


for _name in ("add", "sub", "mul", "and_", "or_", "xor"):
    _define(getattr(operator, _name), _name)
for _name, _symbol in {
    "truediv": "div",
    "lshift": "shl",
    "rshift": "ashr",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}.items():
    _define(getattr(operator, _name), _symbol)


@type_callable(abs)
def _type_abs(typing: Any) -> Any:
    return lambda floats: floats if isinstance(floats, Lanes) else None


@lower_builtin(abs, Lanes)
def _emit_abs(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector, name = values[0].type, f"llvm.fabs.v{LANES}f{signature.args[0].dtype.bitwidth}"
    fabs = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector]), name)
    return builder.call(fabs, values)


def _choice(symbol: str, never_nan: bool = False) -> Any:
    def choose(typing: Any, left: Any, right: Any) -> Any:
        kind = _common(typing, left, right)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a, b = _operands(context, builder, values, signature.args, kind)
            # Without the flags, NEON needs two or three instructions, and runs out of registers.
            if never_nan and isinstance(_dtype(kind), types.Float):
                flags = ("nnan", "nsz")
                return builder.select(builder.fcmp_ordered(symbol, a, b, flags=flags), a, b, flags=flags)
            return builder.select(_compare(builder, symbol, _dtype(kind), a, b), a, b)

        return kind(left, right), emit

    return choose


minimum, maximum = _choice("<"), _choice(">")
lower, higher = _choice("<", never_nan=True), _choice(">", never_nan=True)


def at_least(typing: Any, value: Any, bound: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(_dtype(value).bitwidth)
        words = ir.VectorType(word, LANES) if isinstance(value, Lanes) else word
        operands = _operands(context, builder, values, signature.args, value)
        a, b = (builder.bitcast(each, words) for each in operands)
        return builder.bitcast(builder.select(builder.icmp_signed(">", a, b), a, b), values[0].type)

    return value(value, bound), emit


def mul_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, y, z = _operands(context, builder, values, signature.args, a)
        return builder.fadd(builder.fmul(x, y, flags=("contract",)), z, flags=("contract",))

    return a(a, b, c), emit


def where(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    kind = _common(typing, yes, no)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, values[1:], signature.args[1:], kind))

    return kind(condition, yes, no), emit


def cast(typing: Any, value: Any, dtype: Any) -> Any:
    kind = Lanes(dtype.dtype) if isinstance(value, Lanes) else dtype.dtype
    return kind(value, dtype), lambda context, builder, _, values: _coerce(
        context, builder, values[0], value, kind
    )


def repeat(typing: Any, scalar: Any) -> Any:
    kind = Lanes(_dtype(scalar))
    return kind(scalar), lambda context, builder, _, values: _coerce(
        context, builder, values[0], scalar, kind
    )


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int = LANES) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, offset.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), count)
    return builder.bitcast(builder.gep(array.data, [offset], inbounds=True), vector.as_pointer())


def load(typing: Any, array: Any, offset: Any) -> Any:
    return Lanes(array.dtype)(array, offset), lambda *at: at[1].load(_address(*at), align=1)


def _four(pattern: list[int]) -> Any:
    def load_four(typing: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            four = builder.load(_address(context, builder, signature, values, 4), align=1)
            return _shuffle(builder, four, four, pattern)

        return Lanes(array.dtype)(array, offset), emit

    return load_four


load_down = _four([lane // 4 for lane in range(LANES)])
load_across = _four([lane % 4 for lane in range(LANES)])


def _shuffle(builder: Any, a: Any, b: Any, places: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(places))(list(places)))


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Sixteen vectors of four as four of sixteen, moving numbers only within 128 bits, which is quickest."""

    def in_each_four(a: Any, b: Any, places: tuple[int, ...]) -> Any:
        return _shuffle(builder, a, b, [start + place for start in range(0, LANES, 4) for place in places])

    eights = [_shuffle(builder, rows[k], rows[k + 4], range(8)) for k in (0, 1, 2, 3, 8, 9, 10, 11)]
    a, b, c, d = (_shuffle(builder, eights[k], eights[k + 4], range(LANES)) for k in range(4))
    zipped = [
        (in_each_four(a, b, half), in_each_four(c, d, half)) for half in ((0, 16, 1, 17), (2, 18, 3, 19))
    ]
    return [in_each_four(ab, cd, pairs) for ab, cd in zipped for pairs in ((0, 1, 16, 17), (2, 3, 18, 19))]


def load_rows(typing: Any, table: Any, rows: Any, first: Any) -> Any:
    columns, row_access = types.UniTuple(Lanes(table.dtype), 4), types.void(table, types.intp)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        listed, word, loaded = context.make_array(rows)(context, builder, values[1]), cgutils.intp_t, []
        given, last = builder.gep(listed.data, [values[2]]), builder.sub(listed.nitems, word(1))
        padded, last = cgutils.alloca_once(builder, given.type.pointee, LANES), builder.sub(last, values[2])
        is_short = builder.icmp_signed("<", last, word(LANES - 1))
        with builder.if_then(is_short):
            for lane in map(word, range(LANES)):
                at = builder.select(builder.icmp_signed("<", lane, last), lane, last)
                builder.store(builder.load(builder.gep(given, [at])), builder.gep(padded, [lane]))
        chosen = builder.select(is_short, padded, given)
        for lane in map(word, range(LANES)):
            offset = builder.mul(builder.zext(builder.load(builder.gep(chosen, [lane])), word), word(4))
            loaded.append(
                builder.load(_address(context, builder, row_access, (values[0], offset), 4), align=1)
            )
        return context.make_tuple(builder, columns, _transposed(builder, loaded))

    return columns(table, rows, types.intp), emit


def _store(count: int) -> Any:
    def store_lanes(typing: Any, array: Any, offset: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            lanes = _coerce(context, builder, values[2], value, Lanes(array.dtype))
            address = _address(context, builder, signature, values, count)
            builder.store(_shuffle(builder, lanes, lanes, range(count)), address, align=1)

        return types.void(array, offset, value), emit

    return store_lanes


store, store_eight = _store(LANES), _store(8)


def bits(typing: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(condition), emit


def paired_bits(typing: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = _shuffle(builder, values[0], values[1], range(2 * LANES))
        return builder.zext(builder.bitcast(both, cgutils.int32_t), ir.IntType(64))

    return types.int64(low, high), emit


def _reduction(symbol: str) -> Any:
    def reduce(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a = values[0]
            for half in (8, 4, 2, 1):
                b = _shuffle(builder, a, a, [lane ^ half for lane in range(LANES)])
                if symbol == "+":
                    a = builder.fadd(a, b)
                else:
                    a = builder.select(_compare(builder, symbol, lanes.dtype, a, b), a, b)
            return builder.extract_element(a, cgutils.int32_t(0))

        return lanes.dtype(lanes), emit

    return reduce


least = _reduction("<")
greatest = _reduction(">")
total = _reduction("+")


def reverse(typing: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda _, builder, __, values: _shuffle(
        builder, values[0], values[0], range(LANES)[::-1]
    )


def _network(*stages: int) -> Any:
    """At each stage, lanes k and `k ^ stage` are put in order."""

    def run(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            a = values[0]
            for stage in stages:
                b = _shuffle(builder, a, a, [lane ^ stage for lane in range(LANES)])
                less = _compare(builder, "<", lanes.dtype, a, b)
                picks = [lane + LANES * (lane > lane ^ stage) for lane in range(LANES)]
                a = _shuffle(builder, builder.select(less, a, b), builder.select(less, b, a), picks)
            return a

        return lanes(lanes), emit

    return run


sort_lanes = _network(1, 3, 1, 7, 2, 1, 15, 4, 2, 1)
merge_lanes = _network(8, 4, 2, 1)


def low_bits_as_exponent(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width, mantissa = (64, 52) if lanes.dtype == types.float64 else (32, 23)
        words = ir.VectorType(ir.IntType(width), LANES)
        shifted = builder.shl(builder.bitcast(values[0], words), words([mantissa] * LANES))
        return builder.bitcast(shifted, values[0].type)

    return lanes(lanes), emit


def _is_half(kind: Any) -> bool:
    return getattr(kind, "dtype", kind) == types.uint16


def _shaped_like(kind: Any, dtype: Any) -> Any:
    return Lanes(dtype) if isinstance(kind, Lanes) else dtype


def _constant(kind: Any, number: float) -> Any:
    return kind([number] * LANES if isinstance(kind, ir.VectorType) else number)


def _unchanged(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return values[0]


def unpack_half(typing: Any, raw: Any) -> Any:
    """With integer instructions, which every processor has."""
    if not _is_half(raw):
        return raw(raw), _unchanged

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, real = (context.get_value_type(_shaped_like(raw, to)) for to in (types.int32, types.float32))
        half = builder.zext(values[0], word)
        size = builder.and_(half, _constant(word, 0x7FFF))
        finite = builder.icmp_signed("<", size, _constant(word, 0x7C00))
        bias = builder.select(finite, _constant(word, 112 << 23), _constant(word, 224 << 23))
        normal = builder.add(builder.shl(size, _constant(word, 13)), bias)
        tiny = builder.bitcast(builder.fmul(builder.sitofp(size, real), _constant(real, 2.0**-24)), word)
        unsigned = builder.select(builder.icmp_signed("<", size, _constant(word, 0x400)), tiny, normal)
        sign = builder.shl(builder.xor(half, size), _constant(word, 16))
        return builder.bitcast(builder.or_(unsigned, sign), real)

    return _shaped_like(raw, types.float32)(raw), emit


def ordinal(typing: Any, raw: Any, cut: Any) -> Any:
    if not _is_half(cut):
        return raw(raw, cut), _unchanged

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        half, word = values[0], values[0].type
        flip = builder.and_(builder.ashr(half, _constant(word, 15)), _constant(word, 0x7FFF))
        return builder.sub(builder.xor(half, flip), _constant(word, 0x3FF))

    return _shaped_like(raw, types.int16)(raw, cut), emit


def load_apart(typing: Any, array: Any, offset: Any, step: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        lanes = context.get_value_type(signature.return_type)(None)
        for lane in range(LANES):
            lanes = builder.insert_element(lanes, builder.load(address), cgutils.int32_t(lane))
            address = builder.gep(address, [values[2]])
        return lanes

    return Lanes(array.dtype)(array, types.int64, types.int64), emit
