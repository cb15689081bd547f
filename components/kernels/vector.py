"""A numba type of 16 float32 lanes.

LLVM does not keep short loops in registers by itself. Given this type it does, and lowers it to
whatever the CPU has, so a kernel is written once and still reads like its equation. Numbers mix
freely with vectors in + - * /. Positions count elements of the flattened array and are not checked.

numba's cache does not notice a change to this file: after one, delete the __pycache__ folders.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from nightrank.arrays import Floats, inlined

LANES = 16
SCRATCH = 2048
Vector = Any
"""For annotations: a value that exists only inside kernels."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("float32x16")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _primitive(result: Any, takes: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a kernel function of one that emits IR. In `takes`: v vector, t vectors, a array, i integer."""

    def wrap(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typed(*given: Any) -> Any:
            def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
                operands = map(lambda *each: _operand(context, builder, *each), takes, given, values)
                return emit(builder, *operands)

            return result(*given), generate

        # numba reads the number of arguments from the signature.
        by_count: dict[int, Callable[..., Any]] = {
            1: lambda context, a: typed(a),
            2: lambda context, a, b: typed(a, b),
            3: lambda context, a, b, c: typed(a, b, c),
            4: lambda context, a, b, c, d: typed(a, b, c, d),
            5: lambda context, a, b, c, d, e: typed(a, b, c, d, e),
            6: lambda context, a, b, c, d, e, f: typed(a, b, c, d, e, f),
        }
        function = by_count[len(takes)]
        function.__name__, function.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(function)  # type: ignore[no-any-return]

    return wrap


def _operand(context: Any, builder: Any, kind: str, given: Any, value: Any) -> Any:
    if kind == "a":
        return context.make_array(given)(context, builder, value).data
    if kind == "i":
        return context.cast(builder, value, given, types.int64)
    if kind == "t":
        return cgutils.unpack_tuple(builder, value)
    if given == _VECTOR:
        return value
    return _everywhere(builder, context.cast(builder, value, given, types.float32))


def _everywhere(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _llvm(builder: Any, name: str, result: Any, *operands: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands, **flags)


def _address(builder: Any, data: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), _FLOATS.as_pointer())


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _INTS(list(range(LANES))), _everywhere(builder, builder.trunc(count, _INT)))


@_primitive(_VECTOR, "ai")
def load(builder: Any, data: Any, at: Any) -> Any:
    """64 bytes of an array of any type."""
    return builder.load(_address(builder, data, at), align=4)


@_primitive(types.void, "aiv")
def store(builder: Any, data: Any, at: Any, vector: Any) -> Any:
    builder.store(vector, _address(builder, data, at), align=4)


@_primitive(_VECTOR, "aii")
def load_first(builder: Any, data: Any, at: Any, count: Any) -> Any:
    """Like `load`, but it reads no more than `count` elements, and the other lanes are zero."""
    source, wanted = _address(builder, data, at), _first_lanes(builder, count)
    return _llvm(builder, "llvm.masked.load.v16f32.p0", _FLOATS, source, _INT(4), wanted, _FLOATS(None))


@_primitive(types.void, "aiiv")
def store_first(builder: Any, data: Any, at: Any, count: Any, vector: Any) -> Any:
    target, wanted = _address(builder, data, at), _first_lanes(builder, count)
    _llvm(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), vector, target, _INT(4), wanted)


@_primitive(_VECTOR, "vviv")
def inserted(builder: Any, before: Any, vector: Any, lane: Any, value: Any) -> Any:
    """With `value` in that lane, and the later ones moved on. For a lane below 0, the last of `before` moves in."""
    moved = _picked(builder, before, vector, range(LANES - 1, 2 * LANES - 1))
    moved = builder.select(_first_lanes(builder, builder.add(lane, lane.type(1))), value, moved)
    return builder.select(_first_lanes(builder, lane), vector, moved)


@_primitive(_VECTOR, "i")
def splat_bits(builder: Any, whole: Any) -> Any:
    """Each lane holds this 32-bit integer, as `load` would read it."""
    return builder.bitcast(_everywhere(builder, builder.trunc(whole, _INT)), _FLOATS)


@_primitive(_VECTOR, "aiai")
def look_up(builder: Any, table: Any, start: Any, keys: Any, at: Any) -> Any:
    """table[start + key] for 16 bytes of `keys`, each from 0 to 64. All 65 places must exist."""
    table, source = builder.gep(table, [start]), builder.gep(keys, [at])
    if "+avx512f" not in cpu_target.target_context.codegen().magic_tuple()[2]:
        found = _FLOATS(None)
        for lane in map(_INT, range(LANES)):
            key = builder.zext(builder.load(builder.gep(source, [lane])), _INT)
            found = builder.insert_element(found, builder.load(builder.gep(table, [key])), lane)
        return found
    # LLVM has no portable way to ask for a shuffle that is chosen as the code runs.
    keys = builder.zext(
        builder.load(builder.bitcast(source, ir.VectorType(_BYTES.element, LANES).as_pointer()), align=1), _INTS
    )
    a, b, c, d = (builder.load(_address(builder, table, _INT(first)), align=4) for first in range(0, 64, LANES))
    low, high = (_llvm(builder, "llvm.x86.avx512.vpermi2var.ps.512", _FLOATS, x, keys, y) for x, y in ((a, b), (c, d)))
    last = _everywhere(builder, builder.load(builder.gep(table, [_INT(64)])))
    found = builder.select(builder.icmp_unsigned("<", keys, _INTS([32] * LANES)), low, high)
    return builder.select(builder.icmp_unsigned("<", keys, _INTS([64] * LANES)), found, last)


@_primitive(_VECTOR, "vi")
def first_lanes(builder: Any, vector: Any, count: Any) -> Any:
    """With zeros in the others."""
    return builder.select(_first_lanes(builder, count), vector, _FLOATS(None))


def _runs(builder: Any, data: Any, stride: Any, rows: Any, at: Any, count: int, length: int) -> list[Any]:
    """Pointers to runs of `length` floats, at `stride` times each of `count` numbers from rows[at:]."""
    rows, run = builder.gep(rows, [at]), ir.VectorType(ir.FloatType(), length).as_pointer()
    numbers = (builder.zext(builder.load(builder.gep(rows, [_INT(lane)])), at.type) for lane in range(count))
    return [builder.bitcast(builder.gep(data, [builder.mul(row, stride)]), run) for row in numbers]


def _picked(builder: Any, low: Any, high: Any, lanes: range) -> Any:
    return builder.shuffle_vector(low, high, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _joined(builder: Any, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    low, high = _joined(builder, parts[: len(parts) // 2]), _joined(builder, parts[len(parts) // 2 :])
    return _picked(builder, low, high, range(2 * low.type.count))


@_primitive(_VECTOR, "aai")
def gather_quads(builder: Any, data: Any, places: Any, at: Any) -> Any:
    """Four runs of four floats, which start where places[at:] say."""
    return _joined(builder, [builder.load(run, align=4) for run in _runs(builder, data, at.type(1), places, at, 4, 4)])


def _by_column(count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Reading and writing `count` adjacent columns of the 16 rows that rows[at:] names, as a vector for each column."""

    def places(builder: Any, table: Any, width: Any, column: Any, rows: Any, at: Any) -> list[Any]:
        return _runs(builder, builder.gep(table, [column]), width, rows, at, LANES, count)

    @_primitive(types.UniTuple(_VECTOR, count), "aiiai")
    def gather(builder: Any, *where: Any) -> Any:
        rows = _joined(builder, [builder.load(place, align=4) for place in places(builder, *where)])
        return cgutils.pack_array(
            builder, [_picked(builder, rows, rows, range(at, count * LANES, count)) for at in range(count)]
        )

    @_primitive(types.void, "aiiait")
    def scatter(builder: Any, *where: Any) -> Any:
        """Of a row that is named twice, the first lane is kept."""
        columns = _joined(builder, list(where[-1]))
        for lane, place in reversed(list(enumerate(places(builder, *where[:-1])))):
            builder.store(_picked(builder, columns, columns, range(lane, count * LANES, LANES)), place, align=4)

    return gather, scatter


(gather_two, scatter_two), (gather_four, scatter_four) = _by_column(2), _by_column(4)


@_primitive(types.void, "ai")
def prefetch(builder: Any, data: Any, at: Any) -> Any:
    address = builder.bitcast(builder.gep(data, [at]), cgutils.voidptr_t)
    _llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))


@_primitive(_VECTOR, "v")
def splat(builder: Any, vector: Any) -> Any:
    return vector


@_primitive(types.float32, "v")
def total(builder: Any, vector: Any) -> Any:
    zero = ir.FloatType()(-0.0)
    return _llvm(builder, "llvm.vector.reduce.fadd.v16f32", zero.type, zero, vector, fastmath=("reassoc",))


@_primitive(types.float32, "v")
def largest(builder: Any, vector: Any) -> Any:
    return _llvm(builder, "llvm.vector.reduce.fmax.v16f32", ir.FloatType(), vector, fastmath=("nnan",))


@_primitive(_VECTOR, "vv")
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), b, a)


@_primitive(_VECTOR, "vv")
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), b, a)


@_primitive(types.int64, "vv")
def lanes_at_least(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a >= b."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(LANES)), ir.IntType(64))


@_primitive(_VECTOR, "vv")
def common_bits(builder: Any, a: Any, b: Any) -> Any:
    return builder.bitcast(builder.and_(builder.bitcast(a, _INTS), builder.bitcast(b, _INTS)), _FLOATS)


@_primitive(_VECTOR, "vvvvv")
def move_bytes(builder: Any, *vectors: Any) -> Any:
    """Places, old, new, keys and least, as 64 bytes each: `old` becomes `new` where the key is `least` or more."""
    places, old, new, keys, least = (builder.bitcast(each, _BYTES) for each in vectors)
    # Comparisons are the slowest instructions here, so the two conditions share one.
    short = _llvm(builder, "llvm.usub.sat.v64i8", _BYTES, least, keys)
    moves = builder.icmp_unsigned("==", builder.or_(short, builder.xor(places, old)), _BYTES(None))
    return builder.bitcast(builder.select(moves, new, places), _FLOATS)


@_primitive(types.int64, "i")
def lowest_bit(builder: Any, bits: Any) -> Any:
    """64 when none is set."""
    return builder.cttz(bits, cgutils.false_bit)


@_primitive(types.int64, "i")
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


@_primitive(_VECTOR, "v")
def _vector_sqrt(builder: Any, vector: Any) -> Any:
    return _llvm(builder, "llvm.sqrt.v16f32", _FLOATS, vector)


def sqrt(x: Vector) -> Vector:
    """Of a vector or a number, inside a kernel."""


overload(sqrt)(lambda x: (lambda x: _vector_sqrt(x)) if x == _VECTOR else (lambda x: np.sqrt(x)))


@_primitive(_VECTOR, "v")
def _nearest(builder: Any, vector: Any) -> Any:
    return _llvm(builder, "llvm.rint.v16f32", _FLOATS, vector)


@_primitive(_VECTOR, "v")
def _two_to_the(builder: Any, whole: Any) -> Any:
    biased = builder.add(builder.fptosi(whole, _INTS), _INTS([127] * LANES))
    return builder.bitcast(builder.shl(biased, _INTS([23] * LANES)), _FLOATS)


@_primitive(_VECTOR, "v")
def _binary_exponent(builder: Any, positive: Any) -> Any:
    biased = builder.lshr(builder.bitcast(positive, _INTS), _INTS([23] * LANES))
    return builder.sitofp(builder.sub(biased, _INTS([127] * LANES)), _FLOATS)


def _overload_arithmetic(symbol: Any, in_place: Any, instruction: str) -> None:
    @_primitive(_VECTOR, "vv")
    def apply(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, instruction)(a, b, flags=("contract",))

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants both signatures alike
        return (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None

    overload(symbol)(choose)
    overload(in_place)(choose)


_overload_arithmetic(operator.add, operator.iadd, "fadd")
_overload_arithmetic(operator.sub, operator.isub, "fsub")
_overload_arithmetic(operator.mul, operator.imul, "fmul")
_overload_arithmetic(operator.truediv, operator.itruediv, "fdiv")


@intrinsic  # type: ignore[untyped-decorator]
def scratch(context: Any, dtype: Any) -> Any:
    """An array of SCRATCH values on the kernel's stack. Ask for it outside loops."""
    array = types.Array(dtype.instance_type, 1, "C")

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        item = context.get_data_type(array.dtype)
        data = cgutils.alloca_once(builder, item, size=SCRATCH)
        data.align = 64
        size, length = (context.get_constant(types.intp, n) for n in (context.get_abi_sizeof(item), SCRATCH))
        made = context.make_array(array)(context, builder)
        context.populate_array(made, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
        return made._getvalue()

    return array(dtype), generate


@inlined
def exp(x: Vector) -> Vector:
    """Of x held within ±60: a power of two, times a Taylor series in what is left."""
    x = minimum(maximum(x, -60), 60)
    n = _nearest(x * 1.4426950408889634)
    r = x - n * 0.6931471805599453
    return _two_to_the(n) * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r / 720))))))


@inlined
def log(x: Vector) -> Vector:
    """Of x held within 1e±30: the binary exponent, plus the series of 2·artanh for the mantissa."""
    x = minimum(maximum(x, 1e-30), 1e30)
    n = _binary_exponent(x * 1.4142135623730951)
    mantissa = x * _two_to_the(0 - n)
    s = (mantissa - 1) / (mantissa + 1)
    t = s * s
    return n * 0.6931471805599453 + s * (2 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7))))


def whole_vectors(width: int) -> int:
    return -(-width // LANES) * LANES


def aligned_zeros(rows: int, width: int, dtype: Any = np.float32) -> Any:
    """A matrix that starts on a pair of cache lines."""
    size = rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(size + 128, np.uint8)
    start = -memory.ctypes.data % 128
    return memory[start : start + size].view(dtype).reshape(rows, width)


def padded(matrix: Any, fill: float = 0.0) -> Floats:
    """An aligned float32 copy whose rows are whole vectors."""
    copy: Floats = aligned_zeros(len(matrix), whole_vectors(matrix.shape[1]))
    copy[:, : matrix.shape[1]] = matrix
    copy[:, matrix.shape[1] :] = fill
    return copy
