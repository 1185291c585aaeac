"""One op of the IR as lines of PyPTO, in the classic form or today's."""

from collections.abc import Collection, Mapping, Sequence

from tilewright.ir.elementwise import COMPARISONS
from tilewright.ir.ops import Op, Type, Value
from tilewright.pypto.alignment import DTYPE_NAMES, DTYPES

_REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min"}
_EXPANDING = ("add", "sub", "mul", "div")


def annotation(kind: str, of: Type) -> str:
    return f"pl.{kind}[{list(of.shape)}, pl.{DTYPE_NAMES[of.element]}]"


def literal(op: Op) -> str:
    number = op.attrs["number"]
    return repr(number) if abs(number) < float("inf") else f'float("{number}")'


def _side(whole: Type, vector: Type) -> str | None:
    if len(whole.shape) != 2 or vector.shape == whole.shape:
        return None
    sides: dict[tuple[int, ...], str] = {(whole.shape[0], 1): "row", (1, whole.shape[1]): "col"}
    return sides.get(vector.shape)


class SourcePrinter:
    """The body of one function. `tensors` names the values that it loads when it needs them."""

    def __init__(
        self,
        is_classic: bool,
        names: Mapping[Value, str],
        tensors: Mapping[Value, str],
        masks: Collection[Value],
    ) -> None:
        self._is_classic, self._names, self._tensors, self._masks = (
            is_classic,
            names,
            tensors,
            masks,
        )
        self.lines: list[str] = []
        self._tiles: set[Value] = set()

    def _define(self, name: str, kind: Type | None, call: str) -> str:
        declared = f": {annotation('Tile', kind)}" if kind and not self._is_classic else ""
        self.lines.append(f"{name}{declared} = {call}")
        return name

    def _load(self, value: Value, space: str = "") -> str:
        shape = list(value.type.shape)
        window = [[0] * len(shape), shape]
        text = "offsets={}, shapes={}" if self._is_classic else "{}, {}"
        return f"pl.load({self._tensors[value]}, {text.format(*window)}{space})"

    def tile(self, value: Value) -> str:
        if not value.type.shape and value.origin:
            return literal(value.origin)
        if value not in self._tiles:
            self._tiles.add(value)
            self._define(self._names[value], value.type, self._load(value))
        return self._names[value]

    def add(self, op: Op) -> None:
        if op.type.shape:
            call = getattr(self, f"_{op.name}", self._function)(op)
            is_packed = op.name == "compare" and op.result in self._masks
            self._define(self._names[op.result], None if is_packed else op.type, call)
            self._tiles.add(op.result)

    def _helper(self, op: Op, role: str, kind: Type, call: str) -> str:
        return self._define(f"{self._names[op.result]}_{role}", kind, call)

    def _blank(self, op: Op, role: str, kind: Type) -> str:
        return self._helper(
            op,
            role,
            kind,
            f"pl.create_tile({list(kind.shape)}, dtype=pl.{DTYPE_NAMES[kind.element]})",
        )

    def _full(self, kind: Type, number: object) -> str:
        name = "pl.block.full" if self._is_classic else "pl.tile.full"
        return f"{name}({list(kind.shape)}, dtype=pl.{DTYPE_NAMES[kind.element]}, value={number})"

    def _like(self, op: Op) -> str | None:
        like = op.attrs.get("like")
        return self.tile(like) if like and (like in self._tiles or like in self._tensors) else None

    def _constant(self, op: Op) -> str:
        like = self._like(op)
        return f"pl.expands({like}, {literal(op)})" if like else self._full(op.type, literal(op))

    def _broadcast(self, op: Op) -> str:
        like, vector = self._like(op) or self._blank(op, "like", op.type), op.operands[0]
        return f"pl.{_side(op.type, vector.type) or 'row'}_expand({like}, {self.tile(vector)})"

    def _pair(self, op: Op) -> list[str]:
        """Today's form expands a vector in a step of its own."""
        names = [self.tile(operand) for operand in op.operands]
        side = len(names) == 2 and _side(op.operands[0].type, op.operands[1].type)
        if side and not self._is_classic:
            names[1] = self._helper(
                op, "wide", op.operands[0].type, f"pl.{side}_expand({names[0]}, {names[1]})"
            )
        return names

    def _function(self, op: Op) -> str:
        side = len(op.operands) == 2 and _side(op.operands[0].type, op.operands[1].type)
        if side and op.name in _EXPANDING and (not self._is_classic or "expand" in op.spelling):
            return f"pl.{side}_expand_{op.name}({', '.join(map(self.tile, op.operands))})"
        name = op.name
        if not op.operands[-1].type.shape:
            name = f"{name}s" if self._is_classic else f"tile.{name}s"
        return f"pl.{name}({', '.join(self._pair(op))})"

    def _compare(self, op: Op) -> str:
        name = "cmp" if op.operands[1].type.shape else "cmps" if self._is_classic else "tile.cmps"
        test = list(COMPARISONS).index(op.attrs["test"])
        call = f"pl.{name}({', '.join(self._pair(op))}, cmp_type={test})"
        if self._is_classic or op.result in self._masks:
            return call
        mask = self._define(f"{self._names[op.result]}_mask", None, call)
        ends = [
            self._helper(op, role, op.type, self._full(op.type, n))
            for role, n in (("one", 1), ("zero", 0))
        ]
        return self._choice(op, [mask, *ends])

    def _choice(self, op: Op, names: Sequence[str]) -> str:
        scratch = self._blank(op, "tmp", Type(DTYPES["UINT8"], (1, 32)))
        return f"pl.sel({', '.join(names)}, {scratch})"

    def _select(self, op: Op) -> str:
        return self._choice(op, list(map(self.tile, op.operands)))

    def _cast(self, op: Op) -> str:
        mode, target = op.attrs["convention"].rounding, DTYPE_NAMES[op.type.element]
        return f'pl.cast({self.tile(op.operands[0])}, target_type=pl.{target}, mode="{mode}")'

    def _reduce(self, op: Op) -> str:
        name, (x,), axis = _REDUCTIONS[op.attrs["combine"]], op.operands, op.attrs["axis"]
        is_general = len(x.type.shape) != 2 or not op.attrs["keeps"]
        if is_general or (self._is_classic and "_" not in op.spelling):
            return f"pl.{name}({self.tile(x)}, axis={axis}, keepdim={op.attrs['keeps']})"
        tile = self.tile(x)
        return (
            f"pl.row_{name}({tile}, {self._blank(op, 'tmp', x.type)})"
            if axis
            else f"pl.col_{name}({tile})"
        )

    def _dot(self, op: Op) -> str:
        spaces = (
            ("2", "3", "4")
            if self._is_classic
            else [f"pl.MemorySpace.{s}" for s in ("Mat", "Left", "Right")]
        )
        names = []
        for operand, role, space in zip(op.operands, ("left", "right"), spaces[1:], strict=False):
            if operand in self._tensors:
                staged = self._helper(
                    op,
                    f"{role}_l1",
                    operand.type,
                    self._load(operand, f", target_memory={spaces[0]}"),
                )
            else:
                staged = self.tile(operand)
            names.append(
                self._helper(op, role, operand.type, f"pl.move({staged}, target_memory={space})")
            )
        start = [self.tile(operand) for operand in op.operands[2:]]
        return f"pl.matmul{'_acc' * len(start)}({', '.join([*start, *names])})"

    def _transpose(self, op: Op) -> str:
        swapped = [axis for axis, source in enumerate(op.attrs["order"]) if axis != source] or [
            0,
            0,
        ]
        return f"pl.transpose({self.tile(op.operands[0])}, {swapped[0]}, {swapped[1]})"

    def _reshape(self, op: Op) -> str:
        return f"pl.reshape({self.tile(op.operands[0])}, {list(op.type.shape)})"

    def _concat(self, op: Op) -> str:
        return f"pl.concat({', '.join(map(self.tile, op.operands))})"
