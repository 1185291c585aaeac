"""Prints a flat list of IR ops as a whole PyPTO file.

The classic form is one function. Today's form is a `@pl.program` class of in-core kernels, and an
orchestration function `main` that passes temporary tensors between them.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from tilewright.ir.ops import Op, Value
from tilewright.pypto.generate.numpy_source import compute_expected_source
from tilewright.pypto.generate.op_printer import (
    SourcePrinter,
    annotation_text,
    shape_and_dtype_text,
)

_IN_CORE = "@pl.function(type=pl.FunctionType.InCore)"
_ORCHESTRATION = "@pl.function(type=pl.FunctionType.Orchestration)"


class PrintedProgram(NamedTuple):
    """The text of a PyPTO file, and the parameter name that each input value was given."""

    text: str
    inputs: dict[Value, str]


def print_program(
    ops: Sequence[Op],
    outputs: Sequence[Value],
    title: str,
    is_classic: bool,
    kernel_name: str = "kernel",
    cuts: Collection[Op] = (),
    last_lines: Sequence[str] = (),
) -> PrintedProgram:
    """Return a file that computes `outputs`, with `title` as its docstring.

    A value that the ops use but do not make becomes an input. In today's form, each op in `cuts`
    starts a new kernel where that is possible, and the orchestration ends with `last_lines`.
    """
    printer = _ProgramPrinter(ops, outputs, is_classic)
    if is_classic:
        lines = printer.classic_function(kernel_name)
    else:
        lines = printer.program_class(kernel_name, cuts, last_lines)
    reference = compute_expected_source(printer.ops, printer.names, printer.inputs, printer.outputs)

    imports = ["import numpy as np", "import pypto.language as pl"]
    if "ml_dtypes" in reference:
        imports.insert(0, "import ml_dtypes")
    text = "\n".join([f'"""{title}"""', "", *imports, "", "", *lines, "", "", reference])
    return PrintedProgram(text, printer.inputs)


class _ProgramPrinter:
    """The names of a program's values, and the methods that print its functions.

    Attributes:
        ops: The ops that give tiles. A scalar constant is printed where it is used.
        inputs: The tensor parameter of each input.
        outputs: The tensor of each output.
        names: The variable that holds each value as a tile.
    """

    def __init__(self, ops: Sequence[Op], outputs: Sequence[Value], is_classic: bool) -> None:
        self.ops = [op for op in ops if op.type.shape]
        inputs = _inputs_of(self.ops)
        results = [op.result for op in self.ops]
        self.inputs = {value: f"x{index}" for index, value in enumerate(inputs)}
        self.names = {value: f"t{index}" for index, value in enumerate([*inputs, *results])}

        stem = "result" if is_classic else "out"
        if len(outputs) == 1:
            self.outputs = {outputs[0]: stem}
        else:
            self.outputs = {value: f"{stem}_{index}" for index, value in enumerate(outputs)}

        used_as_numbers = set(outputs)
        for op in self.ops:
            used_as_numbers.update(op.operands[1:] if op.name == "select" else op.operands)
        self._masks = set(results) - used_as_numbers

    def classic_function(self, name: str) -> list[str]:
        printer = SourcePrinter(
            is_classic=True, names=self.names, tensors=self.inputs, masks=self._masks
        )
        for op in self.ops:
            printer.add(op)
        returned = ", ".join(self.names[value] for value in self.outputs)
        body = [*printer.lines, f"return {returned}"]
        return _function(_IN_CORE, name, self.inputs, self.outputs, body, has_out_parameters=False)

    def program_class(
        self, name: str, cuts: Collection[Op], last_lines: Sequence[str]
    ) -> list[str]:
        kernels = _split_into_kernels(self.ops, cuts)
        inputs_by_kernel = [_inputs_of(ops) for ops in kernels]
        crossing = {value for inputs in inputs_by_kernel for value in inputs}
        crossing -= {*self.inputs, *self.outputs}
        temporary_values = [op.result for op in self.ops if op.result in crossing]
        temporaries = {value: f"tmp{index}" for index, value in enumerate(temporary_values)}
        tensors = self.inputs | self.outputs | temporaries

        methods = []
        main_body = []
        for index, ops in enumerate(kernels):
            kernel_name = name if len(kernels) == 1 else f"{name}_{index}"
            reads = {value: tensors[value] for value in inputs_by_kernel[index]}
            writes = {op.result: tensors[op.result] for op in ops if op.result in tensors}
            body = self._kernel_body(ops, reads, writes)
            methods += [*_function(_IN_CORE, kernel_name, reads, writes, body), ""]

            for value, tensor in writes.items():
                if value in temporaries:
                    creation = f"pl.create_tensor({shape_and_dtype_text(value.type)})"
                    main_body.append(f"{tensor} = {creation}")
            arguments = ", ".join([*reads.values(), *writes.values()])
            main_body.append(f"{', '.join(writes.values())} = self.{kernel_name}({arguments})")

        main_body += [*last_lines, f"return {', '.join(self.outputs.values())}"]
        methods += _function(_ORCHESTRATION, "main", self.inputs, self.outputs, main_body)
        return ["@pl.program", "class Generated:", *_indent(methods)]

    def _kernel_body(
        self, ops: Sequence[Op], reads: Mapping[Value, str], writes: Mapping[Value, str]
    ) -> list[str]:
        printer = SourcePrinter(
            is_classic=False, names=self.names, tensors=reads, masks=self._masks
        )
        for op in ops:
            printer.add(op)
            if tensor := writes.get(op.result):
                offsets = [0] * len(op.type.shape)
                tile = self.names[op.result]
                printer.lines.append(f"{tensor} = pl.store({tile}, {offsets}, {tensor})")
        return [*printer.lines, f"return {', '.join(writes.values())}"]


def _inputs_of(ops: Sequence[Op]) -> list[Value]:
    """Return the tiles that `ops` use but do not make, in the order of their first use."""
    results = {op.result for op in ops}
    used = dict.fromkeys(operand for op in ops for operand in op.operands)
    return [value for value in used if value.type.shape and value not in results]


def _split_into_kernels(ops: Sequence[Op], cuts: Collection[Op]) -> list[list[Op]]:
    """Return the ops of each kernel. A matrix product always gets a kernel of its own.

    A cut is ignored if it would separate a mask or an expanded tile from the op that uses it.
    """
    kernels = [[ops[0]]]
    for previous, op in pairwise(ops):
        is_bound_to_previous = (
            previous.name in ("compare", "constant", "broadcast") and previous.result in op.operands
        )
        if "dot" in (previous.name, op.name) or (op in cuts and not is_bound_to_previous):
            kernels.append([])
        kernels[-1].append(op)
    return kernels


def _function(
    decorator: str,
    name: str,
    reads: Mapping[Value, str],
    writes: Mapping[Value, str],
    body: Sequence[str],
    has_out_parameters: bool = True,
) -> list[str]:
    """Return the lines of a method that takes the tensors `reads` and returns those in `writes`."""
    parameters = ["self,"]
    for value, tensor in reads.items():
        parameters.append(f"{tensor}: {annotation_text('Tensor', value.type)},")
    if has_out_parameters:
        for value, tensor in writes.items():
            parameters.append(f"{tensor}: pl.Out[{annotation_text('Tensor', value.type)}],")

    result_types = [annotation_text("Tensor", value.type) for value in writes]
    returns = result_types[0] if len(writes) == 1 else f"tuple[{', '.join(result_types)}]"
    return [decorator, f"def {name}(", *_indent(parameters), f") -> {returns}:", *_indent(body)]


def _indent(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]
