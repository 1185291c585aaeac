"""Prints IR ops as lines of PyPTO source, in the classic form or today's.

One op may take several lines. Its operands are loaded on first use, and the helper tiles that PyPTO
asks for are named after its result, as in `t3_tmp`.
"""

import math
from collections.abc import Collection, Mapping, Sequence

from tilewright.ir.elementwise import COMPARISONS
from tilewright.ir.ops import Op, Type, Value
from tilewright.pypto.alignment import DTYPE_NAMES, DTYPES

REDUCTION_NAMES = {"add": "sum", "maximum": "max", "minimum": "min", "mul": "prod"}
"""The name of each reduction in both PyPTO and NumPy, by the op that combines its elements."""
_OPS_WITH_EXPAND_FORM = ("add", "sub", "mul", "div")
_CLASSIC_SPACE_NUMBERS = {"Mat": 2, "Left": 3, "Right": 4}
_SELECT_SCRATCH_TYPE = Type(DTYPES["UINT8"], (1, 32))


def annotation_text(kind: str, value_type: Type) -> str:
    """Return an annotation such as `pl.Tile[[32, 64], pl.FP32]`. `kind` is "Tile" or "Tensor"."""
    return f"pl.{kind}[{list(value_type.shape)}, pl.{DTYPE_NAMES[value_type.element]}]"


def shape_and_dtype_text(value_type: Type) -> str:
    """Return the arguments of a call that creates a value, such as `[32, 64], dtype=pl.FP32`."""
    return f"{list(value_type.shape)}, dtype=pl.{DTYPE_NAMES[value_type.element]}"


def literal_text(constant: Op) -> str:
    """Return the number of a constant op as it was written, before any rounding."""
    number = constant.attrs["number"]
    return repr(number) if abs(number) < math.inf else f'float("{number}")'


def _expand_prefix(tile: Type, vector: Type) -> str | None:
    """Return "row" or "col" if that kind of expansion broadcasts `vector` to `tile`'s shape."""
    if len(tile.shape) != 2 or vector.shape == tile.shape:
        return None
    rows, columns = tile.shape
    if vector.shape == (1, columns):
        return "col"
    return "row" if vector.shape == (rows, 1) else None


def _operand_expand_prefix(op: Op) -> str | None:
    """Return "row" or "col" if `op` is binary and broadcasts a vector as its second operand."""
    if len(op.operands) != 2:
        return None
    return _expand_prefix(op.operands[0].type, op.operands[1].type)


class SourcePrinter:
    """The body of one PyPTO function, which grows op by op in `lines`.

    Args:
        is_classic: Whether to print the classic form rather than today's.
        names: The variable that holds each value as a tile.
        tensors: The tensor parameter from which each of the function's inputs is loaded.
        masks: The values that are used only as the mask of a select.
    """

    def __init__(
        self,
        is_classic: bool,
        names: Mapping[Value, str],
        tensors: Mapping[Value, str],
        masks: Collection[Value],
    ) -> None:
        self.lines: list[str] = []
        self._is_classic = is_classic
        self._names = names
        self._tensors = tensors
        self._masks = masks
        self._defined: set[Value] = set()

    def add(self, op: Op) -> None:
        """Append the lines that compute `op`, which must give a tile and not a scalar."""
        call = self._call(op)
        # A mask is packed into bits, so the IR's type would be wrong as its annotation.
        is_mask = op.name == "compare" and op.result in self._masks
        self._assign(self._names[op.result], None if is_mask else op.type, call)
        self._defined.add(op.result)

    def _call(self, op: Op) -> str:
        """Return the call that gives the result of `op`, after appending the lines it needs."""
        match op.name:
            case "constant":
                return self._constant(op)
            case "broadcast":
                return self._broadcast(op)
            case "compare":
                return self._compare(op)
            case "select":
                return self._select(op, self._operands(op))
            case "cast":
                return self._cast(op)
            case "reduce" | "product":
                return self._reduce(op)
            case "gather":
                tile, indices = self._operands(op)
                return f"pl.gather({tile}, dim={op.attrs['axis']}, index={indices})"
            case "dot":
                return self._product(op)
            case "transpose":
                return self._transpose(op)
            case "reshape":
                return f"pl.reshape({self._operand(op.operands[0])}, {list(op.type.shape)})"
            case "concat":
                return f"pl.concat({', '.join(self._operands(op))})"
            case _:
                return self._elementwise(op)

    def _assign(self, name: str, value_type: Type | None, call: str) -> str:
        """Append an assignment, annotated in today's form if it has a type, and return `name`."""
        if value_type and not self._is_classic:
            self.lines.append(f"{name}: {annotation_text('Tile', value_type)} = {call}")
        else:
            self.lines.append(f"{name} = {call}")
        return name

    def _helper(self, op: Op, suffix: str, value_type: Type | None, call: str) -> str:
        return self._assign(f"{self._names[op.result]}_{suffix}", value_type, call)

    def _empty_tile(self, op: Op, suffix: str, value_type: Type) -> str:
        call = f"pl.create_tile({shape_and_dtype_text(value_type)})"
        return self._helper(op, suffix, value_type, call)

    def _target_memory(self, space: str) -> str:
        if self._is_classic:
            return f"target_memory={_CLASSIC_SPACE_NUMBERS[space]}"
        return f"target_memory=pl.MemorySpace.{space}"

    def _load(self, value: Value, space: str | None = None) -> str:
        shape = list(value.type.shape)
        offsets = [0] * len(shape)
        window = f"offsets={offsets}, shapes={shape}" if self._is_classic else f"{offsets}, {shape}"
        arguments = [self._tensors[value], window]
        if space:
            arguments.append(self._target_memory(space))
        return f"pl.load({', '.join(arguments)})"

    def _full(self, value_type: Type, number: str) -> str:
        function = "pl.block.full" if self._is_classic else "pl.tile.full"
        return f"{function}({shape_and_dtype_text(value_type)}, value={number})"

    def _operand(self, value: Value) -> str:
        """Return a scalar's literal or a tile's variable, and load an input on its first use."""
        if not value.type.shape and value.origin:
            return literal_text(value.origin)
        if value not in self._defined:
            self._assign(self._names[value], value.type, self._load(value))
            self._defined.add(value)
        return self._names[value]

    def _operands(self, op: Op) -> list[str]:
        return [self._operand(operand) for operand in op.operands]

    def _expanded_operands(self, op: Op) -> str:
        """Return an op's operands. Today's form expands a vector first, in a line of its own."""
        names = self._operands(op)
        prefix = _operand_expand_prefix(op)
        if prefix and not self._is_classic:
            call = f"pl.{prefix}_expand({names[0]}, {names[1]})"
            names[1] = self._helper(op, "wide", op.operands[0].type, call)
        return ", ".join(names)

    def _function_name(self, op: Op, name: str) -> str:
        """Return `pl.<name>`, or its scalar variant if the op's last operand is a scalar."""
        if op.operands[-1].type.shape:
            return f"pl.{name}"
        return f"pl.{name}s" if self._is_classic else f"pl.tile.{name}s"

    def _shape_operand(self, op: Op) -> str | None:
        """Return the tile from which an expansion took its shape, if this function can reach it."""
        like = op.attrs.get("like")
        if like and (like in self._defined or like in self._tensors):
            return self._operand(like)
        return None

    def _constant(self, op: Op) -> str:
        if like := self._shape_operand(op):
            return f"pl.expands({like}, {literal_text(op)})"
        return self._full(op.type, literal_text(op))

    def _broadcast(self, op: Op) -> str:
        (vector,) = op.operands
        like = self._shape_operand(op) or self._empty_tile(op, "like", op.type)
        prefix = _expand_prefix(op.type, vector.type) or "row"
        return f"pl.{prefix}_expand({like}, {self._operand(vector)})"

    def _elementwise(self, op: Op) -> str:
        if op.name == "rsqrt" and not op.attrs["relative_error"]:
            (tile,) = self._operands(op)
            return f"pl.tile.rsqrt({tile}, {self._empty_tile(op, 'tmp', op.type)})"
        prefix = _operand_expand_prefix(op)
        # The classic form can also broadcast implicitly, so it keeps the original spelling.
        prefers_expand_form = not self._is_classic or "expand" in op.spelling
        if prefix and op.name in _OPS_WITH_EXPAND_FORM and prefers_expand_form:
            return f"pl.{prefix}_expand_{op.name}({', '.join(self._operands(op))})"
        return f"{self._function_name(op, op.name)}({self._expanded_operands(op)})"

    def _compare(self, op: Op) -> str:
        cmp_type = list(COMPARISONS).index(op.attrs["test"])
        function = self._function_name(op, "cmp")
        call = f"{function}({self._expanded_operands(op)}, cmp_type={cmp_type})"
        if self._is_classic or op.result in self._masks:
            return call

        # Today's comparison gives a packed mask, which only a select can turn into 1s and 0s.
        mask = self._helper(op, "mask", None, call)
        ones = self._helper(op, "one", op.type, self._full(op.type, "1"))
        zeros = self._helper(op, "zero", op.type, self._full(op.type, "0"))
        return self._select(op, [mask, ones, zeros])

    def _select(self, op: Op, operands: Sequence[str]) -> str:
        scratch = self._empty_tile(op, "tmp", _SELECT_SCRATCH_TYPE)
        return f"pl.sel({', '.join(operands)}, {scratch})"

    def _cast(self, op: Op) -> str:
        tile = self._operand(op.operands[0])
        target = DTYPE_NAMES[op.type.element]
        mode = op.attrs["convention"].rounding
        return f'pl.cast({tile}, target_type=pl.{target}, mode="{mode}")'

    def _reduce(self, op: Op) -> str:
        (operand,) = op.operands
        tile = self._operand(operand)
        name = REDUCTION_NAMES[op.attrs["combine"]]
        axis = op.attrs["axis"]
        keepdim = op.attrs["keepdims"]

        gives_vector = len(operand.type.shape) == 2 and keepdim
        had_axis_argument = "_" not in op.spelling  # It was `sum`, say, and not `row_sum`.
        if not gives_vector or (self._is_classic and had_axis_argument):
            return f"pl.{name}({tile}, axis={axis}, keepdim={keepdim})"
        if axis == 0:
            return f"pl.col_{name}({tile})"
        return f"pl.row_{name}({tile}, {self._empty_tile(op, 'tmp', operand.type)})"

    def _product(self, op: Op) -> str:
        left = self._product_operand(op, op.operands[0], "Left")
        right = self._product_operand(op, op.operands[1], "Right")
        if len(op.operands) == 2:
            return f"pl.matmul({left}, {right})"
        return f"pl.matmul_acc({self._operand(op.operands[2])}, {left}, {right})"

    def _product_operand(self, op: Op, operand: Value, space: str) -> str:
        """Move an operand to the space "Left" or "Right". An input is loaded through L1."""
        suffix = space.lower()
        if operand in self._tensors:
            tile = self._helper(op, f"{suffix}_l1", operand.type, self._load(operand, "Mat"))
        else:
            tile = self._operand(operand)
        move = f"pl.move({tile}, {self._target_memory(space)})"
        return self._helper(op, suffix, operand.type, move)

    def _transpose(self, op: Op) -> str:
        moved_axes = [axis for axis, source in enumerate(op.attrs["order"]) if axis != source]
        first, second = moved_axes or (0, 0)
        return f"pl.transpose({self._operand(op.operands[0])}, {first}, {second})"
