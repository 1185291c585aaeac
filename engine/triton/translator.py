"""Translating a module: its functions, regions and control flow. Every statement is checked."""

import struct
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilewright.datasets.errors import first_line, nearest, quote
from tilewright.ir.diagnostics import Diagnostic, Diagnostics, RuleViolation
from tilewright.ir.ops import BasicBlock, Location, Region, Type, Value
from tilewright.numerics.formats import BOOL
from tilewright.triton import arithmetic, pointers, tensors
from tilewright.triton.dominance import check_paths
from tilewright.triton.emitter import Emitter, expect, require, require_kind, types_of
from tilewright.triton.operands import Parts, named_types, names_in, types_in
from tilewright.triton.syntax import Statement, Token, parse, split, unquoted

TRANSLATIONS = arithmetic.TRANSLATIONS | tensors.TRANSLATIONS | pointers.TRANSLATIONS
RETURNS = (
    "tt.return",
    "scf.yield",
    "scf.condition",
    *(f"tt.{n}.return" for n in ("reduce", "scan", "map_elementwise")),
)
CONTROL = (
    "tt.call",
    "tt.reduce",
    "tt.scan",
    "tt.map_elementwise",
    "scf.for",
    "scf.if",
    "scf.while",
    "cf.br",
    "cf.cond_br",
)
SUPPORTED = sorted({*TRANSLATIONS, *RETURNS, *CONTROL, "tt.func"})
_PLAIN = ("add", "maximum", "minimum", "maxnum", "minnum")
_ENDS = ("return", "branch")
Named = Sequence[tuple[str, Type]]


@dataclass(eq=False)
class TtirFunction:
    name: str
    statement: Statement
    is_public: bool
    parameters: Named
    results: list[Type]
    body: list[BasicBlock] = field(default_factory=list)
    is_started: bool = False


class Translator:
    def __init__(self, text: str, file: str) -> None:
        self._file, self._emit, self._diagnostics = file, Emitter(), list[Diagnostic]()
        self._names: ChainMap[str, Value | None] = ChainMap()
        self._blocks: dict[str, BasicBlock] = {}
        self._returns: Sequence[Type] = ()
        self.functions: dict[str, TtirFunction] = {}
        statements = parse(text, file)
        for statement in statements:
            self._checked(statement, self._declare)
        for function in self.functions.values():
            self._define(function)
        self.findings = Diagnostics.of(self._diagnostics)

    def _checked(self, statement: Statement, translate: Callable[[Statement], object]) -> bool:
        """Whether it went through. A rule with no name stands for a fault already reported."""
        try:
            translate(statement)
        except RuleViolation as error:
            broken = error
        except (
            ArithmeticError,
            LookupError,
            ValueError,
            TypeError,
            StopIteration,
            struct.error,
        ) as error:
            broken = RuleViolation(
                "syntax", f"cannot be read ({type(error).__name__}: {first_line(error)})"
            )
        else:
            return True
        if broken.rule:
            message = f"{statement.name}: {broken.message}" + f" (from {statement.source})" * bool(
                statement.source
            )
            self._diagnostics.append(
                Diagnostic(self._file, statement.line, 0, "error", broken.rule, message, broken.fix)
            )
        return False

    def _declare(self, statement: Statement) -> None:
        require(statement.name == "tt.func", "unsupported", "a module holds only functions")
        tokens = statement.tokens
        at = next(i for i, token in enumerate(tokens) if token.text[0] == "@")
        name, after = (
            unquoted(tokens[at].text[1:]),
            split(tokens[at + 2 :], "attributes", "region")[0],
        )
        if statement.regions:
            is_public = all(token.text != "private" for token in tokens[:at])
            self.functions[name] = TtirFunction(
                name, statement, is_public, named_types(tokens[at + 1]), types_in(after[1:])
            )

    def _define(self, function: TtirFunction) -> None:
        def translate(statement: Statement) -> None:
            function.body = self._region(
                statement.regions[0], function.parameters, function.results
            )

        if not function.is_started:
            function.is_started, outer, self._names = True, self._names, ChainMap()
            self._checked(function.statement, translate)
            self._names = outer

    def _find(self, name: str) -> Value:
        key = name if name in self._names else name.removesuffix("#0")
        require(key in self._names, "syntax", f"{quote(name)} is not defined")
        require(value := self._names[key], "", "")
        assert value
        return value

    def _region(
        self, statements: Sequence[Statement], arguments: Named | None, returns: Sequence[Type]
    ) -> list[BasicBlock]:
        """Without `arguments`, its first label declares them."""
        emit = self._emit
        outer = emit.ops, emit.location, emit.spelling, self._names, self._blocks, self._returns
        labels = [s for s in statements if s.name[0] == "^"]
        declared = {"": arguments or []} if not statements or statements[0].name[0] != "^" else {}
        declared |= {
            s.name: named_types(s.tokens[0]) if s.tokens[0].text == "(" else [] for s in labels
        }
        self._blocks = {
            label: BasicBlock([emit.value(kind, name) for name, kind in named])
            for label, named in declared.items()
        }
        blocks, self._returns = list(self._blocks.values()), returns
        self._names = self._names.new_child(
            {x.name: x for block in blocks for x in block.arguments}
        )
        emit.ops, is_sound = blocks[0].ops, True
        try:
            for statement in statements:
                if statement.name[0] == "^":
                    emit.ops = self._blocks[statement.name].ops
                elif not self._checked(statement, self._statement):
                    self._names.update(dict.fromkeys(statement.results))
                    is_sound = False
            require(is_sound, "", "")
            for block in blocks:
                if not block.ops or block.ops[-1].name not in _ENDS:
                    require(
                        not returns,
                        "syntax",
                        "a block does not end in a return, a yield or a branch",
                    )
                    emit.ops = block.ops
                    emit.effect("return", [])
            check_paths(blocks)
            return blocks
        finally:
            emit.ops, emit.location, emit.spelling, self._names, self._blocks, self._returns = outer

    def _statement(self, statement: Statement) -> None:
        emit, name = self._emit, statement.name
        emit.location, emit.spelling = Location(statement.line, 0, statement.source), name
        parts, before = Parts(statement, self._find), len(emit.ops)
        is_open = not before or emit.ops[-1].name not in _ENDS
        require(is_open, "syntax", "it follows the end of its block")
        if name in RETURNS:
            expect(types_of(parts.operands), self._returns, "the values")
            found = emit.effect("return", parts.operands)
        elif name in CONTROL:
            found = getattr(self, f"_{name.partition('.')[2]}")(parts)
        elif name in TRANSLATIONS:
            made = TRANSLATIONS[name](emit, parts)
            found = [made] if isinstance(made, Value) else list(made)
        else:
            meant = nearest(name, SUPPORTED, 0.9)
            raise RuleViolation(
                "unsupported",
                "this operation is not supported",
                f"did you mean {meant}?" * bool(meant),
            )
        if (
            any(token.text in ("->", "to") for token in statement.tokens)
            and not statement.regions
            and found
        ):
            expect(types_of(found)[: len(parts.results)], parts.results, "the results")
        require(
            len(statement.results) in (0, len(found)),
            "shape",
            f"it has {len(found)} results, not {len(statement.results)}",
        )
        self._names.update(zip(statement.results, found, strict=False))
        if len(emit.ops) > before:
            emit.ops[-1].attrs["ends_statement"] = True

    def _call(self, parts: Parts) -> list[Value]:
        name = unquoted(parts.head[0].text[1:])
        require(
            name in self.functions,
            "unsupported",
            f"the function {quote(name)} has no body in this module",
        )
        callee = self.functions[name]
        require(
            callee.body or not callee.is_started or self._diagnostics,
            "unsupported",
            f"{quote(name)} calls itself",
        )
        self._define(callee)
        require(callee.body, "", "")
        expect(types_of(parts.operands), [kind for _, kind in callee.parameters])
        return self._emit.effect("call", parts.operands, callee.results, [callee.body])

    def _carried(self, group: Token | None) -> tuple[Named, list[Value]]:
        """`(%a = %b, ...)`: the names inside, and the values that they start from."""
        names = list(names_in([group] if group else []))
        values = list(map(self._find, names[1::2]))
        return list(zip(names[::2], types_of(values), strict=True)), values

    def _for(self, parts: Parts) -> list[Value]:
        tokens = parts.statement.tokens
        index, *bounds = (token.text for token in tokens if token.text[0] == "%")
        limits = list(map(self._find, bounds))
        require_kind(limits[0].type, is_float=False)
        expect(types_of(limits), [Type(limits[0].type.element)] * 3, "the bounds")
        named, values = self._carried(next((token for token in tokens if token.text == "("), None))
        body = self._region(
            parts.statement.regions[0], [(index, limits[0].type), *named], types_of(values)
        )
        return self._emit.effect(
            "for", [*limits, *values], types_of(values), [body], unsigned="unsigned" in parts.words
        )

    def _if(self, parts: Parts) -> list[Value]:
        statement, (test,) = parts.statement, parts.operands
        expect([test.type], [Type(BOOL)])
        kinds = types_in(split(statement.tokens, "region")[0][2:])
        regions = [self._region(body, [], kinds) for body in [*statement.regions, []][:2]]
        return self._emit.effect("if", [test], kinds, regions)

    def _while(self, parts: Parts) -> list[Value]:
        statement = parts.statement
        named, values = self._carried(parts.head[0] if parts.head else None)
        kinds = types_in(split(split(statement.tokens, "region")[0], "->")[1])
        before = self._region(statement.regions[0], named, [Type(BOOL), *kinds])
        after = self._region(statement.regions[1], None, types_of(values))
        expect(types_of(after[0].arguments), kinds, "the body's arguments")
        return self._emit.effect("while", values, kinds, [before, after])

    def _br(self, parts: Parts) -> list[Value]:
        """Its operands are any condition, and then the arguments for each target."""
        tokens, targets = parts.statement.tokens, []
        operands = [self._find(token.text) for token in tokens if token.text[0] == "%"]
        for i, token in enumerate(tokens):
            if token.text[0] == "^":
                require(
                    token.text in self._blocks, "syntax", f"there is no block {quote(token.text)}"
                )
                given = list(
                    map(self._find, names_in([t for t in tokens[i + 1 : i + 2] if t.text == "("]))
                )
                expect(
                    types_of(given), types_of(self._blocks[token.text].arguments), "the arguments"
                )
                targets.append(
                    (self._blocks[token.text], slice(len(operands), len(operands) + len(given)))
                )
                operands += given
        expect(
            types_of(operands[: targets[0][1].start]),
            [Type(BOOL)] * (len(targets) - 1),
            "the conditions",
        )
        return self._emit.effect("branch", operands, targets=targets)

    _cond_br = _br

    def _scalar_region(
        self, parts: Parts, arguments: Sequence[Type], results: Sequence[Type]
    ) -> list[BasicBlock]:
        expect(types_of(parts.operands), parts.written)
        require(
            len({kind.shape for kind in parts.written}) == 1, "shape", "the operands' shapes differ"
        )
        scalars = [[kind._replace(shape=()) for kind in kinds] for kinds in (arguments, results)]
        region = self._region(parts.statement.regions[0], None, scalars[1])
        expect(types_of(region[0].arguments), scalars[0], "the region's arguments")
        return region

    def _folding(self, parts: Parts) -> tuple[list[BasicBlock], int, list[str] | None]:
        """The region, the axis, and each operand's function if that is all the region is."""
        region, axis = (
            self._scalar_region(parts, parts.written * 2, parts.written),
            parts.integer("axis"),
        )
        require(
            0 <= axis < len(parts.written[0].shape),
            "shape",
            f"{parts.written[0]} has no axis {axis}",
        )
        return region, axis, _plain_functions(region)

    def _reduce(self, parts: Parts) -> list[Value]:
        (region, axis, plain), emit = self._folding(parts), self._emit
        kinds = [
            kind._replace(shape=kind.shape[:axis] + kind.shape[axis + 1 :])
            for kind in parts.written
        ]
        expect(kinds, parts.results, "the results")
        if plain is None:
            return emit.effect("fold", parts.operands, kinds, [region], axis=axis)
        pairs = zip(parts.operands, plain, strict=True)
        return [emit.op("reduce", x, combine=name, axis=axis, keeps=False) for x, name in pairs]

    def _scan(self, parts: Parts) -> list[Value]:
        (region, axis, plain), emit = self._folding(parts), self._emit
        attrs: dict[str, Any] = {"axis": axis, "reverse": parts.attrs.get("reverse") == "true"}
        expect(parts.written, parts.results, "the results")
        if plain is None or set(plain) != {"add"}:
            return emit.effect("scan", parts.operands, parts.written, [region], **attrs)
        return [emit.op("running_sum", x, **attrs) for x in parts.operands]

    def _map_elementwise(self, parts: Parts) -> list[Value]:
        pack, kind = parts.integer("pack", 1), parts.written[0]
        require(
            0 < pack <= 64 and kind.size % pack == 0,
            "shape",
            f"{kind} does not make packs of {pack}",
        )
        require(
            {each.shape for each in parts.results} == {kind.shape},
            "shape",
            "the results' shapes differ",
        )
        packed = [
            [each for each in kinds for _ in range(pack)]
            for kinds in (parts.written, parts.results)
        ]
        region = self._scalar_region(parts, *packed)
        return self._emit.effect("map", parts.operands, parts.results, [region], pack=pack)


def _plain_functions(region: Region) -> list[str] | None:
    """If each result is one usual function of its own two arguments, perhaps through a call."""
    (*ops, end), arguments = region[0].ops, region[0].arguments
    if end.name != "return":
        return None
    if [op.name for op in ops] == ["call"] and [*ops[0].operands, *ops[0].results] == [
        *arguments,
        *end.operands,
    ]:
        return _plain_functions(ops[0].regions[0])
    count, origins = len(end.operands), [result.origin for result in end.operands]
    names = [
        op.name
        for i, op in enumerate(origins)
        if op and op.name in _PLAIN and set(op.operands) == {arguments[i], arguments[count + i]}
    ]
    return names if len(names) == count == len(ops) else None
