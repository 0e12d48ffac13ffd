"""Write LLVM functions as Python: values have operators, and control flow is `with` blocks.

Running the Python computes nothing. Each operation appends a line to the function::

    f = Function("clear", words="ptr", count="i64")
    words, count = f.parameters
    with f.loop(0, count) as index:
        (words + index * 4).store(f.constant(0, "i32"))

Types are spelt as in LLVM: "i32", "ptr", "<8 x i32>".
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count


def vector(lanes: int, element: str) -> str:
    """The name of a vector type."""
    return f"<{lanes} x {element}>"


def _arithmetic(op: str) -> Callable[[Value, Value | int], Value]:
    return lambda a, b: a.function.emit(a.type, f"{op} {a}, {a.like(b).name}")


def _comparison(op: str) -> Callable[[Value, Value | int], Value]:
    return lambda a, b: a.compare(op, b)


@dataclass(frozen=True)
class Value:
    """A number, a pointer or a vector. Operators are for integers, and divide with signs."""

    function: Function
    type: str
    name: str

    __sub__ = _arithmetic("sub")
    __mul__ = __rmul__ = _arithmetic("mul")
    __floordiv__ = _arithmetic("sdiv")
    __mod__ = _arithmetic("srem")
    __and__ = _arithmetic("and")
    __or__ = _arithmetic("or")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("lshr")
    __lt__ = _comparison("slt")
    __gt__ = _comparison("sgt")
    __ge__ = _comparison("sge")
    equals = _comparison("eq")
    differs = _comparison("ne")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __add__(self, other: Value | int) -> Value:
        """Add numbers, or move a pointer by bytes."""
        if self.type == "ptr":
            offset = self.function.as_value(other)
            return self.function.emit("ptr", f"getelementptr i8, {self}, {offset}")
        return _arithmetic("add")(self, other)

    __radd__ = __add__

    def __invert__(self) -> Value:
        return self ^ -1

    @property
    def lanes(self) -> int:
        """The elements of a vector, or 0 for anything else."""
        return int(self.type[1:].split()[0]) if self.type.startswith("<") else 0

    def like(self, other: Value | int) -> Value:
        """Turn a Python number into a constant of this value's type."""
        return other if isinstance(other, Value) else self.function.constant(other, self.type)

    def retyped(self, element: str) -> str:
        """This value's type with another element."""
        lanes, is_vector, _ = self.type.partition(" x ")
        return f"{lanes} x {element}>" if is_vector else element

    def compare(self, op: str, other: Value | int) -> Value:
        """Compare by one of LLVM's conditions, such as "ult"."""
        return self.function.emit(self.retyped("i1"), f"icmp {op} {self}, {self.like(other).name}")

    def select(self, yes: Value, no: Value | int) -> Value:
        """`yes` where this condition holds, and `no` elsewhere."""
        return self.function.emit(yes.type, f"select {self}, {yes}, {yes.like(no)}")

    def min(self, other: Value | int) -> Value:
        return (self < other).select(self, other)

    def resize(self, bits: int) -> Value:
        """Truncate each element, or extend it with zeros."""
        own_bits = int(self.type.rstrip(">").rsplit("i", 1)[1])
        if bits == own_bits:
            return self
        op = "trunc" if bits < own_bits else "zext"
        target = self.retyped(f"i{bits}")
        return self.function.emit(target, f"{op} {self} to {target}")

    def bitcast(self, target: str) -> Value:
        """The same bits as another type."""
        return self.function.emit(target, f"bitcast {self} to {target}")

    def splat(self, lanes: int) -> Value:
        """Repeat a scalar in every lane."""
        kind = vector(lanes, self.type)
        first = self.function.emit(kind, f"insertelement {kind} poison, {self}, i32 0")
        zeros = f"{vector(lanes, 'i32')} zeroinitializer"
        return self.function.emit(kind, f"shufflevector {first}, {kind} poison, {zeros}")

    def lane(self, number: int) -> Value:
        """One element of a vector."""
        element = self.type.rstrip(">").split()[-1]
        return self.function.emit(element, f"extractelement {self}, i32 {number}")

    def shuffled(self, other: Value, lanes: list[int]) -> Value:
        """Some lanes of this vector and another, which are numbered on from this one's."""
        numbers = ", ".join(f"i32 {lane}" for lane in lanes)
        mask = f"{vector(len(lanes), 'i32')} <{numbers}>"
        return self.function.emit(self.type, f"shufflevector {self}, {other}, {mask}")

    def intrinsic(self, name: str, *others: Value) -> Value:
        """Call an intrinsic, such as fshl, whose operands and result have this value's type."""
        suffix = self.type.replace("<", "v").replace(" x ", "").rstrip(">")  # as in v8i32
        suffix = suffix.replace("float", "f32")
        return self.function.call_external(f"llvm.{name}.{suffix}", self.type, self, *others)

    def load(self, kind: str = "i64") -> Value:
        """Read from this address, which need not be aligned."""
        return self.function.emit(kind, f"load {kind}, {self}, align 1")

    def store(self, value: Value) -> None:
        """Write to this address."""
        self.function.lines.append(f"store {value}, {self}, align 1")

    def prefetch(self) -> None:
        """Ask for the cache line at this address, which need not be valid, in order to write it."""
        self.function.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.function.lines.append(f"call void @llvm.prefetch.p0({self}, i32 1, i32 3, i32 1)")

    def sum_of_lanes(self) -> Value:
        """Add up a vector of 64-bit integers."""
        return self.function.call_external(f"llvm.vector.reduce.add.v{self.lanes}i64", "i64", self)

    def atomic_load(self) -> Value:
        """Read a counter, and see all that was written before it was last added to."""
        return self.function.emit("i64", f"load atomic i64, {self} acquire, align 8")

    def atomic_add(self, amount: Value | int) -> Value:
        """Add to a counter, and return what it held."""
        amount = self.function.as_value(amount)
        return self.function.emit("i64", f"atomicrmw add {self}, {amount} acq_rel")


class Variable:
    """A value that can change. It lives on the stack, from where LLVM moves it to a register."""

    def __init__(self, initial: Value) -> None:
        self._type = initial.type
        self._slot = initial.function.allocate(initial.type)
        self.set(initial)

    def get(self) -> Value:
        return self._slot.load(self._type)

    def set(self, value: Value) -> None:
        self._slot.store(value)


class Function:
    """A function that returns nothing, with a keyword for the type of each parameter.

    `str` gives its LLVM assembly.
    """

    def __init__(self, name: str, **parameters: str) -> None:
        self.name = name
        self.parameters = [Value(self, kind, f"%{key}") for key, kind in parameters.items()]
        self.lines: list[str] = []
        self.declarations: set[str] = set()
        self._slots: list[str] = []
        self._numbers = count()

    def __str__(self) -> str:
        body = "\n".join([*self._slots, *self.lines, "ret void"])
        parameters = ", ".join(map(str, self.parameters))
        # Vectors that are spilled to an unaligned stack straddle cache lines, and are slow.
        attributes = 'nounwind alignstack(64) "stackrealign"'
        return f"define void @{self.name}({parameters}) {attributes} {{\n{body}\n}}"

    def emit(self, kind: str, text: str) -> Value:
        """Append an instruction that gives a value of type `kind`."""
        value = Value(self, kind, f"%v{next(self._numbers)}")
        self.lines.append(f"{value.name} = {text}")
        return value

    def constant(self, number: int, kind: str = "i64") -> Value:
        """A number, which a vector has in every lane."""
        lanes, is_vector, element = kind.strip("<>").partition(" x ")
        if not is_vector:
            return Value(self, kind, str(number))
        each_lane = [f"{element} {number}"] * int(lanes)
        return Value(self, kind, f"<{', '.join(each_lane)}>")

    def vector_of(self, scalars: list[Value]) -> Value:
        """The vector with these lanes."""
        values = Value(self, vector(len(scalars), scalars[0].type), "poison")
        for lane, scalar in enumerate(scalars):
            values = self.emit(values.type, f"insertelement {values}, {scalar}, i32 {lane}")
        return values

    def as_value(self, number: Value | int) -> Value:
        """Turn a Python number into a 64-bit constant."""
        return number if isinstance(number, Value) else self.constant(number)

    def allocate(self, kind: str) -> Value:
        """Reserve room on the stack."""
        slot = self.emit("ptr", f"alloca {kind}")
        self._slots.append(self.lines.pop())  # at the top, so that no loop reserves it again
        return slot

    def call(self, callee: Function | Value, *arguments: Value | int) -> None:
        """Call a function of the same library, or one at an address."""
        name = f"@{callee.name}" if isinstance(callee, Function) else callee.name
        values = map(self.as_value, arguments)
        self.lines.append(f"call void {name}({', '.join(map(str, values))})")

    def call_external(self, name: str, kind: str, *arguments: Value) -> Value:
        """Call an intrinsic or a function of the C library."""
        types = ", ".join(argument.type for argument in arguments)
        self.declarations.add(f"declare {kind} @{name}({types})")
        return self.emit(kind, f"call {kind} @{name}({', '.join(map(str, arguments))})")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """An `if` without an `else`."""
        label = next(self._numbers)
        self.lines += [f"br {condition}, label %then{label}, label %end{label}", f"then{label}:"]
        yield
        self.lines += [f"br label %end{label}", f"end{label}:"]

    @contextmanager
    def repeat_while(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A `while` loop. `condition` emits the test."""
        label = next(self._numbers)
        self.lines += [f"br label %test{label}", f"test{label}:"]
        self.lines.append(f"br {condition()}, label %body{label}, label %end{label}")
        self.lines.append(f"body{label}:")
        yield
        self.lines += [f"br label %test{label}", f"end{label}:"]

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Count as `range` does, upwards."""
        counter = Variable(self.as_value(start))
        with self.repeat_while(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)
