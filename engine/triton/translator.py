"""Translating a TTIR module into the IR, and collecting a diagnostic for each faulty statement.

This module handles functions, regions and the scopes of names. `TRANSLATIONS` says what to emit for
each operation. Translation goes on after an error, so that one run reports all independent faults.
"""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewright.core.text_layout import plural
from tilewright.datasets.errors import nearest, quote
from tilewright.ir.diagnostics import Diagnostic, Diagnostics, RuleViolation
from tilewright.ir.ops import BasicBlock, Location, Op, Region, Type, Value
from tilewright.triton import arithmetic, block_pointers, control_flow, pointers, tensors
from tilewright.triton.checks import refuse_unsupported, require, require_types, types_of
from tilewright.triton.dominance import check_control_flow
from tilewright.triton.emitter import Emitter
from tilewright.triton.syntax import REGION_MARK, Statement, parse, split_tokens, text_at, unquote
from tilewright.triton.ttir_ops import TtirFunction, TtirOp
from tilewright.triton.ttir_types import NamedType, parse_named_types, parse_types

TRANSLATIONS = {
    **arithmetic.TRANSLATIONS,
    **tensors.TRANSLATIONS,
    **pointers.TRANSLATIONS,
    **block_pointers.TRANSLATIONS,
    **control_flow.TRANSLATIONS,
}
SUPPORTED_OPERATIONS = sorted([*TRANSLATIONS, "tt.func"])
_HINTS = ("divisibility", "contiguity", "constancy")


class TtirModule(NamedTuple):
    """A translated module. Its functions can run only if no diagnostic is an error."""

    functions: dict[str, TtirFunction]
    diagnostics: Diagnostics


def translate_module(text: str, file: str) -> TtirModule:
    """Parse and translate TTIR text. `file` names it in messages."""
    return _Translator(file).translate(parse(text, file))


class _AlreadyReported(Exception):
    """A statement cannot be translated because of a fault that already has a diagnostic."""


class _RegionScope(NamedTuple):
    """What the statements of one region can refer to."""

    values: ChainMap[str, Value | None]
    """The values by name, with None for the results of a faulty statement."""
    blocks: dict[str, BasicBlock]
    """The region's blocks by label. An entry block without a label is under the empty string."""
    return_types: Sequence[Type]


class _Translator:
    """The state of one module's translation. It is the `TtirScope` that each operation sees."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._emit = Emitter()
        self._diagnostics: list[Diagnostic] = []
        self._functions: dict[str, TtirFunction] = {}
        self._started: set[TtirFunction] = set()
        self._scope = _RegionScope(ChainMap(), {}, ())

    def translate(self, statements: Sequence[Statement]) -> TtirModule:
        for statement in statements:
            try:
                self._declare_function(statement)
            except RuleViolation as violation:
                self._report(statement, violation)
        for function in self._functions.values():
            self._translate_function(function)
        return TtirModule(self._functions, Diagnostics.of(self._diagnostics))

    @property
    def return_types(self) -> Sequence[Type]:
        return self._scope.return_types

    def lookup_value(self, name: str) -> Value:
        values = self._scope.values
        key = name if name in values else name.removesuffix("#0")
        if key not in values:
            raise RuleViolation("syntax", f"{quote(name)} is not defined")
        value = values[key]
        if value is None:
            raise _AlreadyReported
        return value

    def lookup_block(self, label: str) -> BasicBlock:
        require(label in self._scope.blocks, "syntax", f"there is no block {quote(label)}")
        return self._scope.blocks[label]

    def lookup_function(self, name: str) -> TtirFunction:
        """Return a callee, translating it first if need be."""
        if name not in self._functions:
            message = f"the function {quote(name)} has no body in this module"
            raise RuleViolation("unsupported", message)
        callee = self._functions[name]
        self._translate_function(callee)
        if callee.body:
            return callee

        # Either the callee is faulty, or it is still being translated further up the stack.
        if self._diagnostics:
            raise _AlreadyReported
        raise RuleViolation("unsupported", f"the function {quote(name)} calls itself")

    def translate_region(
        self,
        statements: Sequence[Statement],
        arguments: Sequence[NamedType] | None,
        return_types: Sequence[Type],
    ) -> Region:
        """Translate a region. If `arguments` is None, its first label declares them."""
        blocks = self._declare_blocks(statements, arguments)
        region = list(blocks.values())
        values = self._scope.values.new_child()
        for block in region:
            values.update((argument.name, argument) for argument in block.arguments)

        emit = self._emit
        outer_scope = self._scope
        outer_position = emit.ops, emit.location, emit.spelling
        self._scope = _RegionScope(values, blocks, return_types)
        emit.ops = region[0].ops
        try:
            self._translate_statements(statements)
            self._add_implicit_returns(region)
        finally:
            self._scope = outer_scope
            emit.ops, emit.location, emit.spelling = outer_position

        check_control_flow(region)
        return region

    def _report(self, statement: Statement, violation: RuleViolation) -> None:
        message = f"{statement.name}: {violation.message}"
        if statement.source:
            message += f" (from {statement.source})"
        diagnostic = Diagnostic(
            file=self._file,
            line=statement.line,
            column=0,
            level="error",
            rule=violation.rule,
            message=message,
            fix=violation.fix,
        )
        self._diagnostics.append(diagnostic)

    def _declare_function(self, statement: Statement) -> None:
        """Read `tt.func private @name(parameters) -> results`, unless it has no body."""
        require(statement.name == "tt.func", "unsupported", "a module may hold only functions")
        tokens = split_tokens(statement.tokens, "attributes", REGION_MARK)[0]
        symbol = next((i for i, token in enumerate(tokens) if token.text[0] == "@"), None)
        if symbol is None or text_at(tokens, symbol + 1) != "(":
            raise RuleViolation("syntax", "expected a name and parameters, as in `@name(...)`")
        if not statement.regions:
            return

        name = unquote(tokens[symbol].text[1:])
        self._functions[name] = TtirFunction(
            name=name,
            statement=statement,
            is_public=all(token.text != "private" for token in tokens[:symbol]),
            parameters=parse_named_types(tokens[symbol + 1]),
            result_types=parse_types(tokens[symbol + 3 :]),  # These follow the arrow.
        )

    def _translate_function(self, function: TtirFunction) -> None:
        """Translate a function's body, unless that has been started already."""
        if function in self._started:
            return
        self._started.add(function)

        caller_scope = self._scope
        self._scope = _RegionScope(ChainMap(), {}, ())
        try:
            function.body = self.translate_region(
                function.statement.regions[0], function.parameters, function.result_types
            )
        except RuleViolation as violation:
            self._report(function.statement, violation)
        except _AlreadyReported:
            pass
        self._scope = caller_scope

    def _declare_blocks(
        self, statements: Sequence[Statement], arguments: Sequence[NamedType] | None
    ) -> dict[str, BasicBlock]:
        """Make the empty blocks of a region, so that a branch can refer to a later one."""
        blocks = {}
        if not statements or not statements[0].is_label:
            blocks[""] = self._new_block(arguments or [])
        for label in statements:
            if not label.is_label:
                continue
            require(label.name not in blocks, "syntax", f"{quote(label.name)} labels two blocks")
            has_arguments = text_at(label.tokens, 0) == "("
            declared = parse_named_types(label.tokens[0]) if has_arguments else []
            blocks[label.name] = self._new_block(declared)

        if arguments is not None:
            entry = next(iter(blocks.values()))
            expected = [argument.type for argument in arguments]
            require_types(types_of(entry.arguments), expected, "the entry block's arguments")
        return blocks

    def _new_block(self, arguments: Sequence[NamedType]) -> BasicBlock:
        return BasicBlock([self._emit.new_value(x.type, x.name) for x in arguments])

    def _translate_statements(self, statements: Sequence[Statement]) -> None:
        """Translate all the statements of a region, and then fail if any of them did."""
        has_failed = False
        for statement in statements:
            if statement.is_label:
                self._emit.ops = self._scope.blocks[statement.name].ops
                continue
            try:
                self._translate_operation(statement)
            except (RuleViolation, _AlreadyReported) as error:
                if isinstance(error, RuleViolation):
                    self._report(statement, error)
                self._scope.values.update(dict.fromkeys(statement.results))
                has_failed = True
        if has_failed:
            raise _AlreadyReported

    def _translate_operation(self, statement: Statement) -> None:
        emit = self._emit
        emit.location = Location(statement.line, 0, statement.source)
        emit.spelling = statement.name
        ops_before = len(emit.ops)
        require(not _is_terminated(emit.ops), "syntax", "comes after the end of its block")

        translation = TRANSLATIONS.get(statement.name)
        if translation is None:
            suggestion = nearest(statement.name, SUPPORTED_OPERATIONS, 0.9)
            fix = f"did you mean {suggestion}?" if suggestion else ""
            refuse_unsupported("this operation", fix)
        ttir = TtirOp(statement, self)
        translation.check_counts(ttir)
        translated = translation.translate(emit, ttir)
        results = [translated] if isinstance(translated, Value) else translated

        states_results = ttir.has_arrow or translation.result_types is not None
        if results and states_results and not statement.regions:
            # The text may give one type for several results, as `tt.split` does.
            stated = ttir.result_types
            require_types(types_of(results)[: len(stated)], stated, "the results")
        if len(statement.results) not in (0, len(results)):
            message = f"has {plural(len(results), 'result')}, not {len(statement.results)}"
            raise RuleViolation("shape", message)

        self._scope.values.update(zip(statement.results, results, strict=False))
        if len(emit.ops) > ops_before and emit.ops[-1].name not in ("barrier", "assume"):
            emit.ops[-1].attrs["ends_statement"] = True  # `OpCounts` counts only these ops.
        if len(results) == 1 and not results[0].type.element.is_float:
            self._emit_hints(ttir, results[0])

    def _emit_hints(self, ttir: TtirOp, result: Value) -> None:
        """Emit a `hint` if the kernel has told the compiler something about a result."""
        hints: dict[str, Any] = {name: ttir.dense_integers(f"tt.{name}") for name in _HINTS}
        if any(hints.values()):
            self._emit.append("hint", [result], **hints)

    def _add_implicit_returns(self, region: Region) -> None:
        """End each open block with a return. MLIR leaves out an `scf.yield` of no values."""
        for block in region:
            if not _is_terminated(block.ops):
                message = "a block does not end in a return, a yield or a branch"
                require(not self.return_types, "syntax", message)
                self._emit.ops = block.ops
                self._emit.append("return", [])


def _is_terminated(ops: Sequence[Op]) -> bool:
    return bool(ops) and ops[-1].name in ("return", "branch")
