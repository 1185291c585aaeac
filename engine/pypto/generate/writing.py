"""Straight-line IR as a PyPTO file: one classic function, or a program of several kernels."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from tilewright.ir.ops import Op, Value
from tilewright.pypto.alignment import DTYPE_NAMES
from tilewright.pypto.generate.expected import compute_expected
from tilewright.pypto.generate.printer import SourcePrinter, annotation

_IN_CORE = "@pl.function(type=pl.FunctionType.InCore)"


class WrittenProgram(NamedTuple):
    text: str
    inputs: dict[Value, str]
    outputs: dict[Value, str]


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def _function(
    head: str,
    name: str,
    reads: Mapping[Value, str],
    writes: Mapping[Value, str],
    body: list[str],
    takes_outputs: bool = True,
) -> list[str]:
    parameters = ["self,", *(f"{n}: {annotation('Tensor', v.type)}," for v, n in reads.items())]
    parameters += [
        f"{n}: pl.Out[{annotation('Tensor', v.type)}]," for v, n in writes.items() if takes_outputs
    ]
    kinds = [annotation("Tensor", value.type) for value in writes]
    returns = kinds[0] if len(kinds) == 1 else f"tuple[{', '.join(kinds)}]"
    return [head, f"def {name}(", *_indented(parameters), f") -> {returns}:", *_indented(body)]


def _uses(op: Op) -> list[Value]:
    return [value for value in op.operands if value.type.shape]


def _kernels(ops: Sequence[Op], cuts: Collection[Op]) -> list[list[Op]]:
    """A product gets a function of its own. A mask or a filled tile stays with its user."""
    numbers, number, last = [], 0, None
    for op in ops:
        is_tied = (
            last is not None
            and last.name in ("compare", "constant", "broadcast")
            and last.result in op.operands
        )
        number += "dot" in (op.name, last and last.name) or (op in cuts and not is_tied)
        numbers.append(number)
        last = op
    return [
        [op for _, op in group]
        for _, group in groupby(zip(numbers, ops, strict=True), lambda pair: pair[0])
    ]


class _ProgramWriter:
    def __init__(self, ops: Sequence[Op], outputs: Sequence[Value], is_classic: bool) -> None:
        self.ops = [op for op in ops if op.type.shape]
        made = dict.fromkeys(op.result for op in self.ops)
        taken = dict.fromkeys(value for op in self.ops for value in _uses(op) if value not in made)
        stem = "result" if is_classic else "out"
        self.inputs = {value: f"x{i}" for i, value in enumerate(taken)}
        self.outputs = {
            v: stem if len(outputs) == 1 else f"{stem}_{i}" for i, v in enumerate(outputs)
        }
        self.names = {v: f"t{i}" for i, v in enumerate([*taken, *made])}
        numbers = {v for op in self.ops for v in op.operands[op.name == "select" :]} | set(outputs)
        self.masks = made.keys() - numbers

    def classic(self, name: str) -> list[str]:
        speller = SourcePrinter(True, self.names, self.inputs, self.masks)
        for op in self.ops:
            speller.add(op)
        body = [*speller.lines, f"return {', '.join(self.names[value] for value in self.outputs)}"]
        return _function(_IN_CORE, name, self.inputs, self.outputs, body, takes_outputs=False)

    def program(self, name: str, cuts: Collection[Op]) -> list[str]:
        kernels, tensors = _kernels(self.ops, cuts), self.inputs | self.outputs
        lines, main = [], []
        for i, ops in enumerate(kernels):
            made, later = (
                [op.result for op in ops],
                {v for rest in kernels[i + 1 :] for op in rest for v in _uses(op)},
            )
            reads = {
                value: tensors[value] for op in ops for value in _uses(op) if value not in made
            }
            for value in made:
                if value in later and value not in tensors:
                    tensors[value], kind = (
                        f"tmp{len(tensors) - len(self.inputs | self.outputs)}",
                        value.type,
                    )
                    sizes = f"{list(kind.shape)}, dtype=pl.{DTYPE_NAMES[kind.element]}"
                    main.append(f"{tensors[value]} = pl.create_tensor({sizes})")
            writes = {value: tensors[value] for value in made if value in tensors}
            own = name if len(kernels) == 1 else f"{name}_{i}"
            lines += [*_function(_IN_CORE, own, reads, writes, self._body(ops, reads, writes)), ""]
            arguments = ", ".join([*reads.values(), *writes.values()])
            main.append(f"{', '.join(writes.values())} = self.{own}({arguments})")
        main.append(f"return {', '.join(self.outputs.values())}")
        lines += _function(
            "@pl.function(type=pl.FunctionType.Orchestration)",
            "main",
            self.inputs,
            self.outputs,
            main,
        )
        return ["@pl.program", "class Generated:", *_indented(lines)]

    def _body(
        self, ops: Sequence[Op], reads: Mapping[Value, str], writes: Mapping[Value, str]
    ) -> list[str]:
        speller = SourcePrinter(False, self.names, reads, self.masks)
        for op in ops:
            speller.add(op)
            if name := writes.get(op.result):
                offsets = [0] * len(op.type.shape)
                speller.lines.append(
                    f"{name} = pl.store({self.names[op.result]}, {offsets}, {name})"
                )
        return [*speller.lines, f"return {', '.join(writes.values())}"]


def written(
    ops: Sequence[Op],
    outputs: Sequence[Value],
    title: str,
    is_classic: bool,
    name: str = "kernel",
    cuts: Collection[Op] = (),
) -> WrittenProgram:
    """A value that the ops use and do not make is an input. Each of `cuts` may start a kernel."""
    writer = _ProgramWriter(ops, outputs, is_classic)
    lines = writer.classic(name) if is_classic else writer.program(name, cuts)
    expected = compute_expected(writer.ops, writer.names, writer.inputs, writer.outputs)
    imports = ["import ml_dtypes"] * ("ml_dtypes" in expected) + [
        "import numpy as np",
        "import pypto.language as pl",
    ]
    text = "\n".join([f'"""{title}"""', "", *imports, "", "", *lines, "", "", expected])
    return WrittenProgram(text, writer.inputs, writer.outputs)
