"""The `Program` that `tw.golden.load` returns for PyPTO source."""

import contextlib
import copy
import os
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.cases.case_file import ArgumentHint, CaseFile, case_file_text, read_setting
from tilewright.cases.data import GoldenData
from tilewright.cases.expected import ExpectedTensor, expected_tensor, materialize
from tilewright.cases.golden import FaultHypothesis, Golden
from tilewright.cases.program import InputSource, Program, refuse_options
from tilewright.cases.tensors import InputTensor, TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, capture_warnings, unknown
from tilewright.ir.diagnostics import Diagnostic, Diagnostics, ProgramFailure, WarningLog
from tilewright.ir.indexing import IndexFailure
from tilewright.ir.operation import rearrange
from tilewright.ir.ops import Op
from tilewright.numerics.conventions import ROUNDINGS
from tilewright.numerics.formats import FORMATS
from tilewright.numerics.sums import tolerance_metadata
from tilewright.pypto.data import inputs_behind
from tilewright.pypto.runner import (
    ProgramLog,
    TraceRunner,
    advice_on_inputs,
    parameter_array,
    require_runnable,
    tensor_spec,
)
from tilewright.pypto.scalar_ops import ArraysNeeded
from tilewright.pypto.source import KernelDefinition, SourceFile
from tilewright.pypto.tracing import ProgramTrace, is_reached, trace_program
from tilewright.pypto.undefined import leave_out, warn_of_undecided

if TYPE_CHECKING:
    import polars as pl

    from tilewright.pypto.cost.estimate import CostEstimate

PROGRAM_FILE = "program.py"
"""The name of the source in a case folder."""


class PyptoProgram(Program):
    """A PyPTO file, together with the choice of its entry and the settings of its sizes.

    A setting gives a number to a constant, a free name or a scalar, or gives a shape and a dtype to
    a tensor. Settings come from the folder's `case.json` and from `sizes`, which overrides them.
    """

    kind = "pypto"

    def __init__(
        self, source: SourceFile, case: CaseFile, entry: str | None, sizes: Mapping[str, Any]
    ) -> None:
        self.source = source
        self._case = case
        self._settings = _read_settings(case.sizes | dict(sizes))
        self._entries = source.entries(entry or case.entry)
        if len(self._entries) > 1:
            numbers = self._numeric_settings()
            reached = [each for each in self._entries if is_reached(source, each, numbers)]
            self._entries = reached or self._entries
        # Only the latest runner is kept, under the signature of the arguments it was traced for.
        self._runner_cache: dict[Hashable, TraceRunner] = {}

    @staticmethod
    def from_text(text: str) -> "PyptoProgram":
        """Return the program for source text that is not in a file."""
        return PyptoProgram(SourceFile(text, PROGRAM_FILE), CaseFile(), entry=None, sizes={})

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the runner, whose closures cannot be pickled."""
        return vars(self) | {"_runner_cache": {}}

    @property
    def entry(self) -> KernelDefinition:
        if len(self._entries) > 1:
            names = ", ".join(kernel.name for kernel in self._entries)
            raise InputError(
                f"{self.source.file} has several entries: {names}; choose one with --entry"
            )
        return self._entries[0]

    @property
    def parameters(self) -> list[str]:
        return [parameter.arg for parameter in self.entry.parameters]

    @property
    def size_names(self) -> list[str]:
        with capture_warnings():  # A size that is assumed here may yet get a value.
            return list(self._trace({}, self.entry, is_lenient=True).sizes)

    @property
    def sizes(self) -> dict[str, int]:
        try:
            return self.runner(InputSource({})).trace.sizes
        except ArraysNeeded:
            return self._trace({}, self.entry, is_lenient=True).sizes

    def with_sizes(self, sizes: Mapping[str, int]) -> "PyptoProgram":
        program = self._with_settings(sizes)
        with contextlib.suppress(ArraysNeeded):
            program.runner(InputSource({}))  # This raises if the program cannot run at these sizes.
        return program

    def _with_settings(self, sizes: Mapping[str, Any]) -> "PyptoProgram":
        program = copy.copy(self)
        program._settings = self._settings | _read_settings(sizes)
        program._runner_cache = {}
        return program

    def _numeric_settings(self) -> dict[str, float]:
        settings = self._settings.items()
        return {name: value for name, value in settings if not isinstance(value, ArgumentHint)}

    def _argument_hints(self, arrays: Mapping[str, Any]) -> dict[str, ArgumentHint]:
        """Return what `case.json`, the settings and `arrays` say about each parameter.

        A later source overrides an earlier one, except that an array never overrides a dtype.
        """
        hints = {
            argument.name: ArgumentHint(argument.shape or None, argument.element, argument.value)
            for argument in self._case.arguments
        }
        for name, setting in self._settings.items():
            if isinstance(setting, ArgumentHint):
                element = setting.element or hints.get(name, ArgumentHint()).element
                hints[name] = setting._replace(element=element)
        for name, value in arrays.items():
            array = as_array(value, name)
            element = hints.get(name, ArgumentHint()).element or FORMATS.get(array.dtype.name)
            is_number = array.size == 1 and array.dtype.kind != "V"
            hints[name] = ArgumentHint(
                array.shape or None, element, array.item() if is_number else None
            )
        return hints

    def _trace(
        self,
        arrays: Mapping[str, Any],
        entry: KernelDefinition,
        is_lenient: bool = False,
        data: InputSource | None = None,
    ) -> ProgramTrace:
        """Trace an entry for the shapes of `arrays`. `data` has the values that it may read."""
        arguments = self._argument_hints(arrays)
        reader = None if data is None else partial(parameter_array, data)
        with _naming_inputs():
            trace = trace_program(
                self.source, entry, arguments, self._numeric_settings(), is_lenient, reader
            )
        # After an error, or with another entry, a setting may be valid although it went unused.
        if len(self._entries) == 1 and not trace.diagnostics.errors:
            self._reject_unknown_settings(trace)
        return trace

    def _reject_unknown_settings(self, trace: ProgramTrace) -> None:
        valid = [*trace.sizes, *self.parameters]
        scopes = [self.entry.scope, *(file.scope for file in self.source.project.files.values())]
        for name in self._settings:
            is_defined = name in trace.constants or any(name in x.bindings for x in scopes)
            if name not in valid and not is_defined:
                raise InputError(f"{self.source.file}: {unknown('size', name, valid)}")

    def _stored_trace(self, entry: KernelDefinition, is_lenient: bool) -> ProgramTrace:
        """Trace an entry with the case folder's inputs, if there are any."""
        stored = self._input_source(None)
        arrays = {} if self._case.arguments else stored.arrays
        return self._trace(arrays, entry, is_lenient, stored if stored.arrays else None)

    def trace(self) -> ProgramTrace:
        """Return the trace for the shapes that the source, the settings and the folder give."""
        return self._stored_trace(self.entry, is_lenient=False)

    def runner(self, input_source: InputSource) -> TraceRunner:
        """Return a runner for these inputs, and reuse the last one if it fits."""
        arrays = input_source.arrays
        key = tuple([_signature(name, value) for name, value in arrays.items()])
        runner = self._runner_cache.get(key)
        if runner is None or not runner.holds_for(input_source):
            runner = TraceRunner(
                self._trace(arrays, self.entry, data=input_source), self.source.file
            )
            self._runner_cache = {key: runner}
        return runner

    def check(self) -> Diagnostics:
        diagnostics: list[Diagnostic] = []
        for entry in self._entries:
            diagnostics += self._stored_trace(entry, is_lenient=True).diagnostics.diagnostics
        return Diagnostics.of(diagnostics)

    def cost(
        self, chip: str | os.PathLike[str] | None = None, cores: int = 1, **launch: Any
    ) -> "CostEstimate":
        from tilewright.pypto.cost.estimate import estimate_cost
        from tilewright.pypto.cost.hardware import program_chip

        refuse_options(launch, "a PyPTO program")
        trace = self.trace()
        require_runnable(trace)
        return estimate_cost(trace, program_chip(chip, cores), cores)

    def sweep(
        self,
        axes: Mapping[str, Any] | None = None,
        cases: Any = None,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 1,
    ) -> "pl.DataFrame":
        from tilewright.cost.sweep.frames import to_polars
        from tilewright.pypto.cost.hardware import program_chip
        from tilewright.pypto.cost.sweep import sweep_sizes

        def trace_at(sizes: Mapping[str, int]) -> ProgramTrace:
            return self._with_settings(sizes).trace()

        hardware = program_chip(chip, cores)
        return to_polars(sweep_sizes(trace_at, self.size_names, axes or {}, cases, hardware, cores))

    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]:
        refuse_options(launch, "a PyPTO program")
        runner = self.runner(input_source)
        with _naming_inputs():
            return runner.run_values(input_source)

    def _execute(
        self,
        input_source: InputSource,
        rule: str | None,
        intermediates: bool = False,
        **launch: Any,
    ) -> GoldenData:
        refuse_options(launch, "a PyPTO program")
        rule = rule or "drift"
        runner = self.runner(input_source)
        arrays = runner.read_inputs(input_source)
        names = runner.name_intermediates() if intermediates else {}

        # A golden also stores its bounds under the rigorous rule, which differ only through sums.
        log = ProgramLog(self.source.file)
        with _naming_inputs():
            results = runner.run_with_tolerances(arrays, rule, names, log)
        rigorous_results = results
        if any(op.name in ("reduce", "dot") for op in runner.trace.ops):
            rigorous_results = runner.run_with_tolerances(arrays, "rigorous", names, WarningLog(""))

        specs = runner.output_specs + [tensor_spec(name, op.result) for op, name in names.items()]
        expected = {
            spec.name: expected_tensor(spec, result, rigorous)
            for spec, result, rigorous in zip(specs, results, rigorous_results, strict=True)
        }
        intermediate_values = {name: expected.pop(name) for name in names.values()}
        undefined = _leave_out_unwritten(runner, expected, arrays, log)
        inputs = {
            name: InputTensor(runner.parameter_specs[name], values)
            for name, values in arrays.items()
        }
        metadata = {
            "entry": self.entry.name,
            "scalars": dict(runner.trace.scalars),
            "steps": [
                "Each operation is computed in float64 and rounded once to its type, ties to even.",
                "A cast has its own mode.",
            ],
            "tolerance": tolerance_metadata(rule),
            **({"undefined": undefined} if undefined else {}),
            "warnings": log.flush(),
            "intermediates": {
                name: f"{op.spelling} at line {op.location}" for op, name in names.items()
            },
        }
        return GoldenData(inputs, expected, metadata, intermediate_values)

    def files(self, golden: Golden) -> dict[str, str]:
        names = dict.fromkeys([*self.parameters, *golden.output_tensors])
        arguments = [_case_argument(name, golden) for name in names]
        # A scalar's value is stored with its argument.
        sizes = {
            name: value
            for name, value in self._numeric_settings().items()
            if name not in golden.metadata["scalars"]
        }
        if sizes:
            case = case_file_text(entry=self.entry.name, sizes=sizes, args=arguments)
        else:
            case = case_file_text(entry=self.entry.name, args=arguments)
        return {PROGRAM_FILE: self.source.text, "case.json": case, **self._imported_files()}

    def _imported_files(self) -> dict[str, str]:
        """Return the text of each module, under the name by which a case folder's files find it."""
        texts = {}
        for name, (source, *others) in self.source.project.modules.items():
            if f"{name}.py" == PROGRAM_FILE or any(each.text != source.text for each in others):
                raise InputError(f"{source.file}: a case cannot hold two modules named {name}")
            texts[f"{name}.py"] = source.text
        return texts

    def fault_hypotheses(
        self, golden: Golden, name: str, rows: Array, columns: Array
    ) -> Iterator[FaultHypothesis]:
        """Yield what the sample would be if every cast used one other rounding mode."""
        runner = self.runner(InputSource(golden.inputs))
        ops = runner.trace.ops
        modes_in_use = {op.attrs["convention"].rounding for op in ops if op.name == "cast"}
        if not modes_in_use:
            return

        arrays = {input_name: tensor.values for input_name, tensor in golden.input_tensors.items()}
        rule = golden.metadata["tolerance"]["rule"]
        output_index = list(runner.trace.outputs).index(name)
        for mode in ROUNDINGS:
            if modes_in_use == {mode}:
                continue
            faulty_ops = [_with_rounding(op, mode) if op.name == "cast" else op for op in ops]
            results = runner.interpreter(rule, WarningLog(""), faulty_ops)(
                runner.initial_values(arrays)
            )
            spec = tensor_spec(name, runner.trace.outputs[name])
            expected = _expected_sample(spec, results[output_index], rows, columns)
            yield FaultHypothesis(f"the rounding mode {mode} in every cast", expected)


@contextlib.contextmanager
def _naming_inputs() -> Iterator[None]:
    """Say which inputs an index that is out of range comes from."""
    try:
        yield
    except IndexFailure as failure:
        advice = advice_on_inputs(inputs_behind([failure.indices]))
        raise ProgramFailure(f"{failure}{advice}") from None


def _leave_out_unwritten(
    runner: TraceRunner,
    expected: dict[str, ExpectedTensor],
    arrays: Mapping[str, Array],
    log: WarningLog,
) -> dict[str, int]:
    """Let any value pass where nothing writes an output, and return the counts of such elements."""
    counts = {}
    for name, output in expected.items():
        mask = None if name in arrays else runner.unwritten(output.spec)
        if mask is not None:
            expected[name] = leave_out(output, mask)
            counts[name] = int(mask.sum())
        warn_of_undecided(log, expected[name], runner.trace.outputs[name], counts.get(name, 0))
    return counts


def _read_settings(sizes: Mapping[str, Any]) -> dict[str, ArgumentHint | float]:
    return {name: read_setting(name, value) for name, value in sizes.items()}


def _signature(name: str, value: Any) -> Hashable:
    """Return all that a trace may depend on in an argument: its type, and a scalar's value."""
    array = value if type(value) is np.ndarray else as_array(value, name)
    return name, array.shape, array.dtype, array.tobytes() if array.size == 1 else None


def _case_argument(name: str, golden: Golden) -> dict[str, Any]:
    """Return the entry of `case.json` for one parameter or result."""
    tensor = golden.output_tensors.get(name) or golden.input_tensors.get(name)
    if tensor is None:
        return {"name": name, "kind": "scalar", "value": golden.metadata["scalars"][name]}
    # `case.json` has room for only one tolerance per tensor, so it gets the largest finite one.
    radii = golden.tolerance.get(name, np.zeros(1))
    return {
        "name": name,
        "dtype": tensor.spec.format.name,
        "shape": tensor.spec.shape,
        "output": name in golden.output_tensors,
        "rtol": 0.0,
        "atol": float(radii.max(initial=0, where=np.isfinite(radii))),
    }


def _with_rounding(cast: Op, mode: str) -> Op:
    attrs = cast.attrs | {"convention": cast.attrs["convention"]._replace(rounding=mode)}
    return Op(cast.name, cast.operands, cast.results, attrs, cast.location, cast.spelling)


def _expected_sample(spec: TensorSpec, result: Any, rows: Array, columns: Array) -> ExpectedTensor:
    """Return the elements of an interpreter's result where some rows and columns cross."""
    width = spec.shape[-1] if spec.shape else 1
    index = np.ix_(rows, columns)
    sample = rearrange(
        result, lambda array: materialize(array, spec).reshape(-1, width)[index][None]
    )
    sample_spec = TensorSpec(spec.name, spec.format, (len(rows), len(columns)))
    return expected_tensor(sample_spec, sample, sample)
