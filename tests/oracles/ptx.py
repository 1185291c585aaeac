"""An interpreter for the PTX that Triton compiles a one-line kernel to, written from the PTX ISA.

That PTX holds libdevice's own code, so running it shows what a GPU computes, special cases and
polynomials included. Only the `.approx` instructions are unknown. They give the true value, rounded
in a direction that the caller chooses.

Every thread is one lane of a NumPy array, and a register holds its bits as uint64.
"""

import operator
import re

import ml_dtypes
import numpy as np

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
FP8 = {"e4m3x2": ml_dtypes.float8_e4m3fn, "e5m2x2": ml_dtypes.float8_e5m2}
TYPE = re.compile(r"[bsuf](8|16|32|64)|bf16|pred|f16x2|e\dm\dx2")
TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
TESTS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
LOCAL_BYTES = 64
FLOAT_OPS = {
    "mul": np.multiply,
    "div": np.divide,
    "abs": np.fabs,
    "neg": np.negative,
    "copysign": lambda sign, x: np.copysign(x, sign),
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}
INTEGER_OPS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "shl": lambda x, count: x << min(count % 2**32, 64),
    "shr": lambda x, count: x >> min(count % 2**32, 64),
    "clz": lambda x: 32 - x.bit_length(),
    "shf": lambda low, high, count: (high << 32 | low) << count % 32 >> 32,
}


def width(kind):
    return 1 if kind == "pred" else int(re.sub(r"\D", "", kind))


def decoded(bits, kind):
    """Return bits as long doubles for a float type, and otherwise as Python integers."""
    if kind in FLOATS:
        return bits.astype(f"u{width(kind) // 8}").view(FLOATS[kind]).astype("f8").astype("g")
    values = bits.astype(object) % 2 ** width(kind)
    return values - (values >> width(kind) - 1 << width(kind)) if kind[0] == "s" else values


def integer_bits(values, bit_count=64):
    return (np.asarray(values, object) % 2**bit_count).astype(np.uint64)


def flushed(values):
    return np.where(np.abs(values) < 2.0**-126, np.copysign(0, values), values)


def float_bits(values, kind, mode):
    """Round long doubles to a float type in the mode rn, rz, rm or rp, and return the bits."""
    rounded = values.astype("f8" if kind in ("f16", "f64") else "f4").astype(FLOATS[kind])
    if mode != "rn":
        limit = {"rz": 0 * np.sign(values), "rm": -np.inf, "rp": np.inf}[mode]
        is_beyond = {"rz": abs(rounded) > abs(values), "rm": rounded > values}
        is_beyond["rp"] = rounded < values
        stepped = np.nextafter(rounded, np.asarray(limit, rounded.dtype))
        rounded = np.where(is_beyond[mode], stepped, rounded)
    return rounded.view(f"u{width(kind) // 8}").astype(np.uint64)


def directed_sum(a, b, mode):
    """Add so that a later directed rounding sees an addend that is too small for a long double."""
    total = a + b
    lost = np.where(abs(a) > abs(b), b - (total - a), a - (total - b))
    is_hidden = (abs(lost) > 0) & (total == total.astype("f4"))
    total = np.where(is_hidden, np.nextafter(total, np.copysign(np.inf, lost)), total)
    return np.where((total == 0) & (mode == "rm"), -(-a - b), total)


def extremum(name, modifiers, a, b):
    """Return `min` or `max`, for which -0 is below 0, and a NaN loses unless `.NaN` is given."""
    if "xorsign" in modifiers:
        magnitude = extremum(name, [each for each in modifiers if each == "NaN"], abs(a), abs(b))
        return np.where(np.signbit(a) != np.signbit(b), -magnitude, magnitude)
    is_a_lower = (a < b) | ((a == b) & np.signbit(a))
    result = np.where(is_a_lower == (name == "min"), a, b)
    if "NaN" in modifiers:
        return np.where(np.isnan(a) | np.isnan(b), np.nan, result)
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))


def compared(test, a, b, is_float):
    if not is_float:
        return TESTS[test](a, b).astype(bool)
    is_unordered = np.isnan(a) | np.isnan(b)
    if test in ("nan", "num"):
        return is_unordered == (test == "nan")
    return np.where(is_unordered, test.endswith("u"), TESTS[test[:2]](a, b))


class Threads:
    """All the threads of one launch of a kernel whose parameters are pointers."""

    def __init__(self, text, arrays, block_size, approx_mode):
        count = len(arrays[0])
        self.approx_mode = approx_mode
        self.lanes = np.arange(count)
        self.registers = {"%tid.x": self.lanes % block_size, "%ctaid.x": self.lanes // block_size}
        self.addresses = {"__local_depot0": 0}
        memory = bytearray()
        contents = {f"kernel_param_{i}": array.tobytes() for i, array in enumerate(arrays)}
        for name, size, numbers in re.findall(r"\.b8 (\S+)\[(\d+)\] = \{(.*?)\}", text):
            contents[name] = bytes(map(int, numbers.split(","))).ljust(int(size), b"\0")
        for name, content in contents.items():
            self.addresses[name] = len(memory)
            memory += content
        self.local_start = len(memory)
        self.memory = np.frombuffer(memory + bytes(count * LOCAL_BYTES), np.uint8)

        body = re.sub(
            r"//.*", "", text.partition("$L__func_begin0:")[2].partition("$L__func_end0")[0]
        )
        body = re.sub(r"(?m)^\s*(\.(loc|pragma|reg)\b.*|[{}]\s*)$", "", body)
        self.statements = [each.strip() for each in re.findall(r"[^;:]+[;:]", body)]

    def run(self):
        """Run the threads that are furthest behind, until all have reached the end."""
        counters = np.zeros(len(self.lanes), int)
        while (counter := counters.min()) < len(self.statements):
            self.active = np.flatnonzero(counters == counter)
            counters[self.active] += 1
            statement = self.statements[counter]
            if statement.endswith(":"):
                continue
            guard, opcode, rest = re.fullmatch(r"(?s)(@\S+\s+)?(\S+)\s*(.*);", statement).groups()
            if guard:
                is_set = self.read(guard.strip("@! \t")) != 0
                self.active = self.active[is_set != ("!" in guard)]
            operands = re.findall(r"\{[^}]*\}|[^,]+", re.sub(r"\s", "", rest))
            if opcode == "ret":
                counters[self.active] = len(self.statements)
            elif opcode.startswith("bra"):
                counters[self.active] = self.statements.index(f"{operands[0]}:")
            elif self.active.size:
                self.execute(opcode.split("."), *operands)

    def read(self, operand):
        operand = operand.strip("{}[]")
        if "+" in operand:
            base, offset = operand.split("+")
            return self.read(base) + integer_bits([int(offset)])
        if operand.startswith("%"):
            return self.registers.get(operand, 0 * self.lanes)[self.active].astype(np.uint64)
        number = self.addresses.get(operand)
        if number is None:
            number = int(re.sub("^0[fd]", "0x", operand), 0)
        return np.full(len(self.active), number % 2**64, np.uint64)

    def write(self, operand, bits):
        name = operand.strip("{}").split(",")[0]  # Only the low half of a pair is ever used.
        self.registers.setdefault(name, np.zeros(len(self.lanes), np.uint64))[self.active] = bits

    def byte_places(self, space, operand, kind):
        address = self.read(operand).astype(np.int32).astype(np.int64)
        if space == "local":
            address += self.local_start + self.active * LOCAL_BYTES
        return address[:, None] + np.arange(width(kind) // 8)

    def execute(self, suffixes, destination, *sources):
        name, *suffixes = suffixes
        kinds = [each for each in suffixes if TYPE.fullmatch(each)]
        modifiers = [each for each in suffixes if each not in kinds]
        word = f"u{width(kinds[0]) // 8}"
        if name == "st":
            data = self.read(sources[0]).astype(word)[:, None].view(np.uint8)
            self.memory[self.byte_places(modifiers[0], destination, kinds[0])] = data
        elif name == "ld" and modifiers != ["param"]:
            data = self.memory[self.byte_places(modifiers[0], sources[0], kinds[0])]
            self.write(destination, data.view(word)[:, 0])
        else:
            self.write(destination, self.compute(name, modifiers, kinds, *map(self.read, sources)))

    def compute(self, name, modifiers, kinds, *bits):
        if name in ("mov", "ld"):
            return bits[0]
        if name == "selp":
            return np.where(bits[2], bits[0], bits[1])
        if FP8.keys() & kinds:
            return self.convert_fp8(kinds, bits[-1])
        kind = kinds[-1]
        values = [decoded(each, kind) for each in bits]
        if "ftz" in modifiers and kind == "f32":
            values = list(map(flushed, values))
        if name == "setp":
            return compared(modifiers[0], *values, kind in FLOATS)
        if name == "testp":
            return np.isinf(values[0])
        if name == "cvt":
            return self.convert(modifiers, kinds, values[0])
        if kind in FLOATS:
            return self.float_result(self.float_op(name, modifiers, values), kind, modifiers)
        return self.integer_op(name, modifiers, kind, values, bits)

    def integer_op(self, name, modifiers, kind, values, bits):
        if name == "madc":
            return integer_bits((values[0] * values[1] >> 32) + values[2] + self.carry, 32)
        if "cc" in modifiers:
            self.carry = values[0] * values[1] % 2**32 + values[2] >> 32
        if name == "mad" and "wide" in modifiers:
            values[2] = decoded(bits[2], "u64")
        result = np.frompyfunc(INTEGER_OPS[name], len(values), 1)(*values)
        return integer_bits(result, 64 if "wide" in modifiers else width(kind))

    def mode(self, modifiers):
        if "approx" in modifiers or "full" in modifiers:
            return self.approx_mode
        return next((each for each in modifiers if each in ("rz", "rm", "rp")), "rn")

    def float_op(self, name, modifiers, values):
        if name in ("min", "max"):
            return extremum(name, modifiers, *values)
        if name == "div" and "approx" in modifiers:
            return np.where(
                abs(values[1]) > 2.0**126, values[0] * (0 / values[1]), np.divide(*values)
            )
        if name in ("add", "sub"):
            addend = values[1] if name == "add" else -values[1]
            return directed_sum(values[0], addend, self.mode(modifiers))
        if name == "fma":
            return directed_sum(values[0] * values[1], values[2], self.mode(modifiers))
        return FLOAT_OPS[name](*values)

    def float_result(self, values, kind, modifiers):
        if "sat" in modifiers:
            values = np.fmin(np.where(values > 0, values, 0), 1)
        if {"approx", "full"} & set(modifiers):  # These overflow and underflow in any direction.
            values = np.where(abs(values) < 2.0**-150, values * 0, values)
            values = np.where(abs(values) > np.finfo("f4").max, values * np.inf, values)
        bits = float_bits(values, kind, self.mode(modifiers))
        if "ftz" in modifiers and kind == "f32":
            return float_bits(flushed(decoded(bits, kind)), kind, "rn")
        return bits

    def convert(self, modifiers, kinds, values):
        target, source = kinds
        for mode in TO_WHOLE.keys() & modifiers:
            values = TO_WHOLE[mode](values)
        if target in FLOATS:
            return self.float_result(values.astype("g"), target, modifiers)
        if source in FLOATS:
            limits = np.iinfo(f"{target[0].replace('s', 'i')}{width(target) // 8}")
            nan = 2**63 if width(target) == 64 or source == "f64" else 0
            nan >>= 64 - width(target)
            whole = np.clip(np.nan_to_num(values), limits.min, limits.max)
            values = np.where(np.isnan(values), nan, np.frompyfunc(int, 1, 1)(whole))
        return integer_bits(values)

    def convert_fp8(self, kinds, bits):
        if kinds[0] in FP8:
            largest = float(ml_dtypes.finfo(FP8[kinds[0]]).max)
            values = decoded(bits, "f32").clip(-largest, largest).astype("f4")
            return values.astype(FP8[kinds[0]]).view(np.uint8)
        return bits.astype(np.uint8).view(FP8[kinds[1]]).astype("f2").view(np.uint16)


def run_kernel(text, arrays, block_size, approx_mode="rn"):
    """Run a thread for each element of equally long arrays, and return the last array."""
    threads = Threads(text, arrays, block_size, approx_mode)
    with np.errstate(all="ignore"):
        threads.run()
    start = threads.addresses[f"kernel_param_{len(arrays) - 1}"]
    return threads.memory[start : start + arrays[-1].nbytes].view(arrays[-1].dtype)
