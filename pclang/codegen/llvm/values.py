"""IR values that have Python's operators. Numbers become constants, and scalars spread over vectors."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir

Type: TypeAlias = Any
F64, F32 = ir.DoubleType(), ir.FloatType()
I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
POINTER = ir.PointerType()

Operand: TypeAlias = "Value | float"


def vector(element: Type, lanes: int) -> Type:
    return ir.VectorType(element, lanes)


def element_of(type_: Type) -> Type:
    return type_.element if isinstance(type_, ir.VectorType) else type_


def bits_of(type_: Type) -> int:
    """The width of a number, or of one lane of a vector."""
    element = element_of(type_)
    return int(element.width) if isinstance(element, ir.IntType) else 64 if element == F64 else 32


def size_of(type_: Type) -> int:
    return int(getattr(type_, "count", 1)) * bits_of(type_) // 8


def _alignment(type_: Type) -> int | None:
    """A vector is aligned only as its lanes are."""
    return size_of(type_.element) if isinstance(type_, ir.VectorType) else None


def mangled(type_: Type) -> str:
    """A type as the names of intrinsics spell it: `v8f64`."""
    lanes = f"v{type_.count}" if isinstance(type_, ir.VectorType) else ""
    return f"{lanes}{'i' if isinstance(element_of(type_), ir.IntType) else 'f'}{bits_of(type_)}"


class _Splat(ir.Constant):  # type: ignore[misc]
    """One constant in every lane, which llvmlite would spell out for each."""

    def __init__(self, type_: Type, lane: Any) -> None:
        self.type, self.constant = type_, lane

    def get_reference(self) -> str:
        return f"splat ({self.constant})"


@cache  # llvmlite makes an object for each lane, and remembers the vector's text.
def _lane_numbers(order: tuple[int, ...]) -> Any:
    return ir.Constant(vector(I32, len(order)), list(order) if any(order) else None)


def coerce(builder: Any, operand: Operand, type_: Type) -> "Value":
    if isinstance(operand, Value):
        return operand if operand.type == type_ else operand.spread(type_.count)
    element = element_of(type_)
    constant = element(int(operand) if isinstance(element, ir.IntType) else float(operand))
    if isinstance(type_, ir.VectorType):
        constant = _Splat(type_, constant)
    return Value(builder, constant)


def _arithmetic(on_floats: str, on_integers: str, flipped: bool = False) -> Callable[..., "Value"]:
    def operate(self: "Value", other: Operand) -> "Value":
        a, b = self.paired(other)[:: -1 if flipped else 1]
        return a.wrap(getattr(a.builder, on_floats if a.is_float else on_integers)(a.ir, b.ir))

    return operate


def _comparison(sign: str) -> Callable[..., "Value"]:
    def compare(self: "Value", other: Operand) -> "Value":
        a, b = self.paired(other)
        if not a.is_float:
            return a.wrap(a.builder.icmp_signed(sign, a.ir, b.ir))
        # As in NumPy, only `!=` holds of a NaN.
        comparer = a.builder.fcmp_unordered if sign == "!=" else a.builder.fcmp_ordered
        return a.wrap(comparer(sign, a.ir, b.ir))

    return compare


class Value:
    """No operator sets a fast-math flag: NaN means missing, and -inf impossible."""

    __array_ufunc__ = None  # So that a NumPy scalar on the left defers to us.

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.ir = value
        self.type = value.type

    def wrap(self, value: Any) -> "Value":
        return Value(self.builder, value)

    def __bool__(self) -> bool:
        raise TypeError("an IR value is known only at run time")

    @property
    def is_float(self) -> bool:
        return not isinstance(element_of(self.type), ir.IntType)

    @property
    def lanes(self) -> int:
        return int(self.type.count)

    def paired(self, other: Operand) -> tuple["Value", "Value"]:
        """Both operands in one type."""
        wider = isinstance(other, Value) and isinstance(other.type, ir.VectorType)
        type_ = other.type if isinstance(other, Value) and wider else self.type
        return coerce(self.builder, self, type_), coerce(self.builder, other, type_)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", flipped=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", flipped=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", flipped=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", flipped=True)
    __and__ = __rand__ = _arithmetic("and_", "and_")
    __or__ = __ror__ = _arithmetic("or_", "or_")
    __xor__ = _arithmetic("xor", "xor")
    __lshift__, __rshift__ = _arithmetic("shl", "shl"), _arithmetic("lshr", "lshr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(sign) for sign in ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> "Value":
        return self.wrap(self.builder.fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> "Value":
        return self ^ (-1 if bits_of(self.type) > 1 else 1)

    def is_nan(self) -> "Value":
        return self.wrap(self.builder.fcmp_unordered("uno", self.ir, self.ir))

    def select(self, chosen: Operand, otherwise: Operand) -> "Value":
        """`chosen` where this mask holds. At least one of the two is a `Value`."""
        model = chosen if isinstance(chosen, Value) else otherwise
        assert isinstance(model, Value)
        type_ = self._with(element_of(model.type)) if isinstance(self.type, ir.VectorType) else model.type
        a, b = (coerce(self.builder, operand, type_).ir for operand in (chosen, otherwise))
        return self.wrap(self.builder.select(self.ir, a, b))

    def minimum(self, other: Operand) -> "Value":
        """`other` where either is NaN."""
        return (self < other).select(self, other)

    def maximum(self, other: Operand) -> "Value":
        """`other` where either is NaN."""
        return (self > other).select(self, other)

    def intrinsic(self, name: str, *others: Operand) -> "Value":
        """An `llvm.NAME` whose operands and result all have this type."""
        operands = [self, *(coerce(self.builder, other, self.type) for other in others)]
        return self.call(f"llvm.{name}.{mangled(self.type)}", self.type, operands)

    def times_plus(self, factor: Operand, addend: Operand) -> "Value":
        """`self * factor + addend`, fused where the CPU can."""
        return self.intrinsic("fmuladd", factor, addend)

    def call(self, name: str, result: Type, operands: Sequence["Value"]) -> "Value":
        """Call a function of the module by name, declaring it if need be."""
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [operand.type for operand in operands]), name)
        return self.wrap(self.builder.call(module.globals[name], [operand.ir for operand in operands]))

    # Conversions

    def _with(self, element: Type) -> Type:
        return vector(element, self.lanes) if isinstance(self.type, ir.VectorType) else element

    def to(self, element: Type, signed: bool = False) -> "Value":
        """The same numbers in another type."""
        if element == element_of(self.type):
            return self
        widens = bits_of(element) > bits_of(self.type)
        if isinstance(element, ir.IntType):
            cast = "fptosi" if self.is_float else ("sext" if signed else "zext") if widens else "trunc"
        else:
            cast = ("fpext" if widens else "fptrunc") if self.is_float else "sitofp" if signed else "uitofp"
        return self.wrap(getattr(self.builder, cast)(self.ir, self._with(element)))

    def bits_as(self, element: Type) -> "Value":
        """The same bits, cut into lanes of another type."""
        if not isinstance(self.type, ir.VectorType):
            return self.wrap(self.builder.bitcast(self.ir, element))
        lanes = self.lanes * bits_of(self.type) // bits_of(element)
        return self.wrap(self.builder.bitcast(self.ir, vector(element, lanes)))

    # Lanes

    def __getitem__(self, lane: int) -> "Value":
        return self.wrap(self.builder.extract_element(self.ir, I32(lane)))

    def spread(self, lanes: int) -> "Value":
        return pack([self]).shuffled([0] * lanes)

    def shuffled(self, order: Sequence[int], following: "Value | None" = None) -> "Value":
        """The chosen lanes of this vector and of the one `following` it."""
        second = self if following is None else following
        return self.wrap(self.builder.shuffle_vector(self.ir, second.ir, _lane_numbers(tuple(order))))

    def any(self) -> "Value":
        return self.call(f"llvm.vector.reduce.or.{mangled(self.type)}", I1, [self])

    # Memory

    def plus(self, offset: "Value | int") -> "Value":
        """This pointer, `offset` bytes on."""
        if not isinstance(offset, Value) and offset == 0 and self.type == POINTER:
            return self
        step = offset.to(I64) if isinstance(offset, Value) else coerce(self.builder, offset, I64)
        return self.wrap(self.builder.gep(self.ir, [step.ir], source_etype=I8))

    def load(self, type_: Type, align: int | None = None) -> "Value":
        return self.wrap(self.builder.load(self.ir, typ=type_, align=align or _alignment(type_)))

    def store(self, value: "Value") -> None:
        self.builder.store(value.ir, self.ir, align=_alignment(value.type))

    def stream(self, value: "Value") -> None:
        """Store whole cache lines straight to memory, without reading them first."""
        hint = self.builder.module.add_metadata([I32(1)])
        self.builder.store(value.ir, self.ir, align=64).set_metadata("nontemporal", hint)

    def address(self) -> "Value":
        return self.wrap(self.builder.ptrtoint(self.ir, I64))

    def gather(self, element: Type, positions: "Value") -> "Value":
        """The items of this array at a vector of positions."""
        offsets = positions * size_of(element)
        return pack([self.plus(offsets[lane]).load(element) for lane in range(positions.lanes)])

    def prefetch(self) -> None:
        """A hint, which cannot fault, that this address will soon be read."""
        hints = [self.wrap(I32(hint)) for hint in (0, 2, 1)]  # A read, into the second-level data cache.
        self.call("llvm.prefetch.p0", ir.VoidType(), [self, *hints])


def pack(scalars: Sequence[Value]) -> Value:
    first = scalars[0]
    packed = ir.Constant(vector(first.type, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        packed = first.builder.insert_element(packed, scalar.ir, I32(lane))
    return first.wrap(packed)


def concatenate(vectors: Sequence[Value]) -> Value:
    """Join equal vectors, a power of two in number."""
    while len(vectors) > 1:
        order = range(2 * vectors[0].lanes)
        vectors = [a.shuffled(order, b) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]
