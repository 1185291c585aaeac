"""PyPTO source as a `Program`."""

import copy
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.golden.case_file import Case, Known, case_text, read_setting
from tilewright.golden.expecting import expected_of, spelt_out
from tilewright.golden.program import Program, Supply, Trial, refuse_options
from tilewright.golden.result import Expected, Given, Golden
from tilewright.golden.tensors import Slot, as_array
from tilewright.numerics import codec
from tilewright.numerics.conventions import ROUNDINGS
from tilewright.numerics.formats import FORMATS
from tilewright.programs.diagnostics import Findings, Log
from tilewright.programs.ir import Op
from tilewright.programs.operation import moved
from tilewright.pypto.running import Runner, named_values, observed, require_runnable
from tilewright.pypto.source import Kernel, Source
from tilewright.pypto.tracing import Trace, trace
from tilewright.tolerances.sums import tolerance_text

if TYPE_CHECKING:
    import polars as pl

    from tilewright.costing.estimate import Estimate


class Pypto(Program):
    kind = "pypto"

    def __init__(
        self, source: Source, case: Case, entry: str | None, sizes: Mapping[str, Any]
    ) -> None:
        self.source, self._case, self._entries = source, case, source.entries(entry or case.entry)
        self._settings = {
            name: read_setting(name, value) for name, value in (case.sizes | dict(sizes)).items()
        }
        self._runners: dict[tuple[Any, ...], Runner] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runners": {}}

    @property
    def entry(self) -> Kernel:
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
        self, arrays: Mapping[str, Any], kernel: Kernel | None = None, is_lenient: bool = False
    ) -> Trace:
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
        return {} if self._case.arguments else self._supply(None).arrays

    def check(self) -> Findings:
        traces = [self.traced(self._shapes_at_hand(), kernel, True) for kernel in self._entries]
        return Findings.of(each for found in traces for each in found.findings.diagnostics)

    def at_hand(self) -> Trace:
        return self.traced(self._shapes_at_hand())

    def cost(
        self, chip: str | os.PathLike[str] | None = None, cores: int = 1, **launch: Any
    ) -> "Estimate":
        from tilewright.costing.estimate import estimate
        from tilewright.costing.hardware import program_chip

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
        from tilewright.costing.hardware import program_chip
        from tilewright.costing.sizes import swept

        return to_polars(swept(self, axes or {}, cases, program_chip(chip, cores), cores))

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

    def _run(self, supply: Supply, **launch: Any) -> dict[str, Array]:
        refuse_options(launch, "a PyPTO program")
        runner = self.runner(supply.arrays)
        given = runner.arrays(supply)
        results = runner.plain(runner.start(given))
        runner.log.flush()
        outputs, owners = {}, set(map(_owner, given.values()))
        for slot, result in zip(runner.outputs, results, strict=True):
            array = codec.typed(spelt_out(result, slot), slot.format)
            is_shared = not array.flags.writeable or _owner(array) in owners
            outputs[slot.name] = array.copy() if is_shared else array
            owners.add(_owner(array))
        return outputs

    def _golden(
        self, supply: Supply, rule: str | None, intermediates: bool = False, **launch: Any
    ) -> Golden:
        refuse_options(launch, "a PyPTO program")
        runner, rule, log = self.runner(supply.arrays), rule or "drift", Log(self.source.file)
        arrays, names = runner.arrays(supply), named_values(runner) if intermediates else {}
        has_sums = any(op.name in ("reduce", "dot") for op in runner.trace.ops)
        runs = [observed(runner, arrays, rule, names, log)]
        runs.append(observed(runner, arrays, "rigorous", names, Log("")) if has_sums else runs[0])
        slots = [*runner.outputs, *(Slot(name, *op.type[:2]) for op, name in names.items())]
        found = {
            slot.name: expected_of(slot, *pair) for slot, *pair in zip(slots, *runs, strict=True)
        }
        about = supply.about() | {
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
        given = {name: Given(runner.slots[name], values) for name, values in arrays.items()}
        steps = {name: found.pop(name) for name in names.values()}
        return Golden(given, found, about, self, steps)

    def files(self, golden: Golden) -> dict[str, str]:
        arrays = {name: given.values for name, given in golden.given.items()} | golden.about[
            "scalars"
        ]
        runner = next(iter(self._runners.values()), None) or self.runner(arrays)
        slots = {
            n: each.slot for group in (golden.given, golden.expected) for n, each in group.items()
        }
        names = dict.fromkeys([*self.parameters, *golden.expected])
        arguments = [_described(name, slots.get(name), golden) for name in names]
        sizes = {
            n: v
            for n, v in self._settings.items()
            if not isinstance(v, Known) and n not in runner.trace.scalars
        }
        case = case_text(entry=self.entry.name, **{"sizes": sizes} if sizes else {}, args=arguments)
        return {"program.py": self.source.text, "case.json": case}

    def trials(self, golden: Golden, name: str, rows: Array) -> Iterator[Trial]:
        arrays = {name: given.values for name, given in golden.given.items()}
        runner = self.runner(golden.inputs)
        ops, slot = runner.trace.ops, golden.expected[name].slot
        used = {op.attrs["convention"].rounding for op in ops if op.name == "cast"}
        for mode in ROUNDINGS if used else ():
            if used != {mode}:
                changed = [_recast(op, mode) if op.name == "cast" else op for op in ops]
                results = runner.machine(golden.about["tolerance"]["rule"], Log(""), changed)(
                    runner.start(arrays)
                )
                result = results[list(runner.trace.outputs).index(name)]
                yield Trial(f"the rounding mode {mode} in every cast", _rows(slot, result, rows))


def _described(name: str, slot: Slot | None, golden: Golden) -> dict[str, Any]:
    if slot is None:
        return {"name": name, "kind": "scalar", "value": golden.about["scalars"][name]}
    radii = golden.tolerance.get(name, np.zeros(1))
    fixed = {"rtol": 0.0, "atol": float(radii.max(initial=0, where=np.isfinite(radii)))}
    return {
        "name": name,
        "dtype": slot.format.name,
        "shape": slot.shape,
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


def _rows(slot: Slot, result: Any, rows: Array) -> Expected:
    width = (1, *slot.shape)[-1]
    part = moved(result, lambda x: spelt_out(x, slot).reshape(-1, width)[None, rows])
    return expected_of(Slot(slot.name, slot.format, (len(rows), width)), part, part)
