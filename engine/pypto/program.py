"""PyPTO source as a `Program`."""

import copy
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.cases.case_file import Case, Known, case_text, read_setting
from tilewright.cases.data import GoldenData
from tilewright.cases.expected import Expected, expected_of, materialize
from tilewright.cases.golden import FaultHypothesis, Golden
from tilewright.cases.program import InputSource, Program, refuse_options
from tilewright.cases.tensors import InputTensor, TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.ir.diagnostics import Diagnostics, Log
from tilewright.ir.operation import moved
from tilewright.ir.ops import Op
from tilewright.numerics import codec
from tilewright.numerics.conventions import ROUNDINGS
from tilewright.numerics.formats import FORMATS
from tilewright.numerics.sums import tolerance_text
from tilewright.pypto.running import Runner, named_values, observed, require_runnable
from tilewright.pypto.source import KernelDefinition, SourceFile
from tilewright.pypto.tracing import ProgramTrace, trace

if TYPE_CHECKING:
    import polars as pl

    from tilewright.pypto.cost.estimate import Estimate


class Pypto(Program):
    kind = "pypto"

    def __init__(
        self, source: SourceFile, case: Case, entry: str | None, sizes: Mapping[str, Any]
    ) -> None:
        self.source, self._case, self._entries = source, case, source.entries(entry or case.entry)
        self._settings = {
            name: read_setting(name, value) for name, value in (case.sizes | dict(sizes)).items()
        }
        self._runners: dict[tuple[Any, ...], Runner] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runners": {}}

    @property
    def entry(self) -> KernelDefinition:
        if len(self._entries) > 1:
            names = ", ".join(kernel.name for kernel in self._entries)
            raise InputError(
                f"{self.source.file} has several entries: {names}. Choose one with --entry"
            )
        return self._entries[0]

    @property
    def parameters(self) -> list[str]:
        return [parameter.arg for parameter in self.entry.parameters]

    def _known(self, arrays: Mapping[str, Any]) -> dict[str, Known]:
        known = {a.name: Known(a.shape or None, a.element, a.value) for a in self._case.arguments}
        for name, setting in self._settings.items():
            if isinstance(setting, Known):
                known[name] = setting._replace(
                    element=setting.element or known.get(name, setting).element
                )
        for name, given in arrays.items():
            array = as_array(given, name)
            element = known.get(name, Known()).element or FORMATS.get(array.dtype.name)
            is_number = array.size == 1 and array.dtype.kind != "V"
            known[name] = Known(array.shape or None, element, array.item() if is_number else None)
        return known

    def traced(
        self,
        arrays: Mapping[str, Any],
        kernel: KernelDefinition | None = None,
        is_lenient: bool = False,
    ) -> ProgramTrace:
        sizes = {
            name: value for name, value in self._settings.items() if not isinstance(value, Known)
        }
        found = trace(self.source, kernel or self.entry, self._known(arrays), sizes, is_lenient)
        if len(self._entries) == 1 and found.findings:
            valid = [*found.sizes, *self.parameters]
            for name in self._settings.keys() - {*valid, *self.entry.scope.bindings}:
                raise InputError(f"{self.source.file}: {unknown('size', name, valid)}")
        return found

    def _shapes_at_hand(self) -> Mapping[str, Any]:
        """A case folder's arrays say what its `case.json` does not."""
        return {} if self._case.arguments else self._input_source(None).arrays

    def check(self) -> Diagnostics:
        traces = [self.traced(self._shapes_at_hand(), kernel, True) for kernel in self._entries]
        return Diagnostics.of(each for found in traces for each in found.findings.diagnostics)

    def at_hand(self) -> ProgramTrace:
        return self.traced(self._shapes_at_hand())

    def cost(
        self, chip: str | os.PathLike[str] | None = None, cores: int = 1, **launch: Any
    ) -> "Estimate":
        from tilewright.pypto.cost.estimate import estimate
        from tilewright.pypto.cost.hardware import program_chip

        refuse_options(launch, "a PyPTO program")
        found = self.at_hand()
        require_runnable(found)
        return estimate(found, self.entry.name, program_chip(chip, cores), cores)

    def sweep(
        self,
        axes: Mapping[str, Any] | None = None,
        cases: Any = None,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 1,
    ) -> "pl.DataFrame":
        from tilewright.cost.sweep.frames import to_polars
        from tilewright.pypto.cost.hardware import program_chip
        from tilewright.pypto.cost.sizes import swept

        def trace_at(sizes: Mapping[str, int]) -> ProgramTrace:
            return self.resized(sizes).at_hand()

        hardware = program_chip(chip, cores)
        return to_polars(swept(trace_at, self.size_names, axes or {}, cases, hardware, cores))

    @property
    def size_names(self) -> list[str]:
        return list(self.traced({}, is_lenient=True).sizes)

    @property
    def sizes(self) -> dict[str, int]:
        return self.runner({}).trace.sizes

    def resized(self, sizes: Mapping[str, Any]) -> "Pypto":
        other = copy.copy(self)
        other._settings, other._runners = (
            self._settings | {n: read_setting(n, v) for n, v in sizes.items()},
            {},
        )
        return other

    def with_sizes(self, sizes: Mapping[str, int]) -> "Pypto":
        other = self.resized(sizes)
        other.runner({})
        return other

    def runner(self, arrays: Mapping[str, Any]) -> Runner:
        key = tuple([(name, *_signature(x, name)) for name, x in arrays.items()])
        if key not in self._runners:
            self._runners = {key: Runner(self.traced(arrays), self.source.file)}
        return self._runners[key]

    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]:
        refuse_options(launch, "a PyPTO program")
        runner = self.runner(input_source.arrays)
        given = runner.arrays(input_source)
        results = runner.plain(runner.start(given))
        runner.log.flush()
        outputs, owners = {}, set(map(_owner, given.values()))
        for spec, result in zip(runner.outputs, results, strict=True):
            array = codec.typed(materialize(result, spec), spec.format)
            is_shared = not array.flags.writeable or _owner(array) in owners
            outputs[spec.name] = array.copy() if is_shared else array
            owners.add(_owner(array))
        return outputs

    def _execute(
        self,
        input_source: InputSource,
        rule: str | None,
        intermediates: bool = False,
        **launch: Any,
    ) -> GoldenData:
        refuse_options(launch, "a PyPTO program")
        runner, rule, log = self.runner(input_source.arrays), rule or "drift", Log(self.source.file)
        arrays, names = runner.arrays(input_source), named_values(runner) if intermediates else {}
        has_sums = any(op.name in ("reduce", "dot") for op in runner.trace.ops)
        runs = [observed(runner, arrays, rule, names, log)]
        runs.append(observed(runner, arrays, "rigorous", names, Log("")) if has_sums else runs[0])
        specs = [*runner.outputs, *(TensorSpec(name, *op.type[:2]) for op, name in names.items())]
        found = {
            spec.name: expected_of(spec, *pair) for spec, *pair in zip(specs, *runs, strict=True)
        }
        metadata = {
            "entry": self.entry.name,
            "scalars": {name: value for name, (value, _) in runner.trace.scalars.items()},
            "steps": [
                "Each operation is computed in float64 and rounded once to its type, ties to even.",
                "A cast has its own mode.",
            ],
            "tolerance": tolerance_text(rule),
            "warnings": log.flush(),
            "intermediates": {
                name: f"{op.spelling} at line {op.location}" for op, name in names.items()
            },
        }
        given = {name: InputTensor(runner.specs[name], values) for name, values in arrays.items()}
        steps = {name: found.pop(name) for name in names.values()}
        return GoldenData(given, found, metadata, steps)

    def files(self, golden: Golden) -> dict[str, str]:
        arrays = {name: given.values for name, given in golden.given.items()} | golden.metadata[
            "scalars"
        ]
        runner = next(iter(self._runners.values()), None) or self.runner(arrays)
        specs = {
            n: each.spec for group in (golden.given, golden.expected) for n, each in group.items()
        }
        names = dict.fromkeys([*self.parameters, *golden.expected])
        arguments = [_described(name, specs.get(name), golden) for name in names]
        sizes = {
            n: v
            for n, v in self._settings.items()
            if not isinstance(v, Known) and n not in runner.trace.scalars
        }
        case = case_text(entry=self.entry.name, **{"sizes": sizes} if sizes else {}, args=arguments)
        return {"program.py": self.source.text, "case.json": case}

    def fault_hypotheses(self, golden: Golden, name: str, rows: Array) -> Iterator[FaultHypothesis]:
        arrays = {name: given.values for name, given in golden.given.items()}
        runner = self.runner(golden.inputs)
        ops, spec = runner.trace.ops, golden.expected[name].spec
        used = {op.attrs["convention"].rounding for op in ops if op.name == "cast"}
        for mode in ROUNDINGS if used else ():
            if used != {mode}:
                changed = [_recast(op, mode) if op.name == "cast" else op for op in ops]
                results = runner.machine(golden.metadata["tolerance"]["rule"], Log(""), changed)(
                    runner.start(arrays)
                )
                result = results[list(runner.trace.outputs).index(name)]
                yield FaultHypothesis(
                    f"the rounding mode {mode} in every cast", _rows(spec, result, rows)
                )


def _described(name: str, spec: TensorSpec | None, golden: Golden) -> dict[str, Any]:
    if spec is None:
        return {"name": name, "kind": "scalar", "value": golden.metadata["scalars"][name]}
    radii = golden.tolerance.get(name, np.zeros(1))
    fixed = {"rtol": 0.0, "atol": float(radii.max(initial=0, where=np.isfinite(radii)))}
    return {
        "name": name,
        "dtype": spec.format.name,
        "shape": spec.shape,
        "output": name in golden.expected,
    } | fixed


def _owner(array: Any) -> int:
    """Arrays that share memory have the same one."""
    while isinstance(base := getattr(array, "base", None), np.ndarray) or hasattr(base, "base"):
        array = base
    return id(array)


def _signature(given: Any, name: str) -> tuple[Any, ...]:
    array = given if type(given) is np.ndarray else as_array(given, name)
    return array.shape, array.dtype, array.tobytes() if array.size == 1 else None


def _recast(op: Op, mode: str) -> Op:
    attrs = op.attrs | {"convention": op.attrs["convention"]._replace(rounding=mode)}
    return Op(op.name, op.operands, op.results, attrs, op.location, op.spelling)


def _rows(spec: TensorSpec, result: Any, rows: Array) -> Expected:
    width = (1, *spec.shape)[-1]
    part = moved(result, lambda x: materialize(x, spec).reshape(-1, width)[None, rows])
    return expected_of(TensorSpec(spec.name, spec.format, (len(rows), width)), part, part)
