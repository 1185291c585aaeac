"""TTIR text as a `Program`."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from tilewright.cases.case_file import Case, CaseArgument, Known, case_text, read_setting
from tilewright.cases.data import GoldenData
from tilewright.cases.expected import Expected, expected_of
from tilewright.cases.golden import Golden
from tilewright.cases.program import InputSource, Program, refuse_options
from tilewright.cases.tensors import TensorSpec
from tilewright.core.text_layout import printable
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.ir.diagnostics import Diagnostics
from tilewright.ir.operation import BoundedValue, moved, span_of, values_of
from tilewright.ir.ops import Type
from tilewright.numerics import codec
from tilewright.numerics.intervals import point
from tilewright.numerics.sums import tolerance_text
from tilewright.triton.binding import Binder, Bound
from tilewright.triton.launching import LaunchOptions, LaunchResult, TritonKernel
from tilewright.triton.op_counts import OpCounts
from tilewright.triton.operands import is_block_pointer, signless
from tilewright.triton.translator import Translator

_GRID = ("grid_x", "grid_y", "grid_z")


class Ttir(Program):
    kind = "triton"

    def __init__(
        self, text: str, file: str, case: Case, entry: str | None, sizes: Mapping[str, Any]
    ) -> None:
        self._text, self._file, self._case, self._entry = text, file, case, entry or case.entry
        try:
            self._module = Translator(text, file)
        except RecursionError:
            raise InputError(f"{file}: calls are nested too deeply to read") from None
        self._settings = {name: read_setting(name, value) for name, value in sizes.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker reads the text again."""
        source = self._text, self._file, self._case, self._entry
        return Ttir, (*source, {}), {"_settings": self._settings}

    def check(self) -> Diagnostics:
        if self._module.findings:
            self.kernel  # noqa: B018 - there must be one
        return self._module.findings

    @cached_property
    def kernel(self) -> TritonKernel:
        if errors := self._module.findings.errors:
            raise InputError(
                errors[0].headline
                + f" ({len(errors) - 1} more: run `tilewright check`)" * (len(errors) > 1)
            )
        functions = self._module.functions
        if not functions:
            raise InputError(f"{self._file}: there is no tt.func; a kernel needs one")
        public = [name for name, function in functions.items() if function.is_public]
        if self._entry is not None and self._entry not in functions:
            raise InputError(f"{self._file}: {unknown('entry', self._entry, functions)}")
        if self._entry is None and len(public) != 1:
            raise InputError(
                f"{self._file}: {len(public)} public functions; a kernel needs one, or --entry"
            )
        return TritonKernel(functions[self._entry or public[0]], self._file)

    @cached_property
    def _parameters(self) -> list[tuple[CaseArgument, Type]]:
        """A case's arguments bind by position."""
        declared, stated = self.kernel.function.parameters, self._case.arguments
        if stated and len(stated) != len(declared):
            raise InputError(
                f"{self._file}: {len(declared)} parameters, and its case.json lists {len(stated)}"
            )
        named = stated or [CaseArgument(name[1:], None, None, None, None) for name, _ in declared]
        return [(argument, kind) for argument, (_, kind) in zip(named, declared, strict=True)]

    @property
    def parameters(self) -> list[str]:
        return [argument.name for argument, _ in self._parameters]

    @property
    def size_names(self) -> list[str]:
        whole = [
            a.name for a, kind in self._parameters if not (kind.pointee or kind.element.is_float)
        ]
        extents = [
            e
            for known in self._settings.values()
            if isinstance(known, Known)
            for e in known.shape or ()
        ]
        return list(dict.fromkeys([*whole, *(e for e in extents if isinstance(e, str)), *_GRID]))

    @property
    def sizes(self) -> dict[str, int]:
        values: dict[str, object] = {a.name: a.value for a, _ in self._parameters}
        values |= self._settings
        whole = {name: value for name, value in values.items() if isinstance(value, int)}
        return {name: whole[name] for name in self.size_names if name in whole}

    def with_sizes(self, sizes: Mapping[str, int]) -> "Ttir":
        other = object.__new__(Ttir)
        vars(other).update(vars(self), _settings=self._settings | dict(sizes))
        return other

    def _options(self, launch: dict[str, Any]) -> LaunchOptions:
        usual: dict[str, Any] = {"grid": self._case.grid, "num_warps": self._case.num_warps or 4}
        stated = usual | {
            name: launch.pop(name) for name in LaunchOptions._fields if name in launch
        }
        refuse_options(launch, "a Triton kernel")
        if any(name in self._settings for name in _GRID):
            before = LaunchOptions.of(stated["grid"] or 1).grid
            stated["grid"] = [
                self._settings.get(name, size) for name, size in zip(_GRID, before, strict=True)
            ]
        if stated["grid"] is None:
            raise InputError(f"{self._file}: no grid; give one, as in --grid 8,1,1")
        return LaunchOptions.of(**stated)

    def _bind(self, input_source: InputSource) -> Bound:
        input_source.check_names(self.parameters)
        for name in self._settings.keys() - {*self.parameters, *self.size_names}:
            raise InputError(f"{self._file}: {unknown('parameter', name, self.parameters)}")
        return Binder(self._file, self._settings, self.sizes).bind(self._parameters, input_source)

    def _outputs(self, bound: Bound, outcome: LaunchResult) -> dict[int, TensorSpec]:
        """Those that the case marks, and any other that was written."""
        marked = {argument.name for argument, _ in self._parameters if argument.is_output}
        numbered = enumerate((each.spec for each in bound.given.values()), start=1)
        return {
            number: spec
            for number, spec in numbered
            if spec.name in marked or number in outcome.memory.written
        }

    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]:
        options, bound = self._options(launch), self._bind(input_source)
        outcome = self.kernel.run(bound.buffers, bound.values, options)
        reported(outcome)
        outputs = self._outputs(bound, outcome).items()
        return {
            s.name: codec.typed(s.unpacked(outcome.memory.bytes_of(n)), s.format)
            for n, s in outputs
        }

    def _execute(self, input_source: InputSource, rule: str | None, **launch: Any) -> GoldenData:
        options, bound, rule = self._options(launch), self._bind(input_source), rule or "drift"
        judged = self.kernel.run(bound.buffers, bound.values, options, rule)
        warnings, specs = reported(judged), self._outputs(bound, judged)
        expected = {spec.name: _expected(number, spec, judged) for number, spec in specs.items()}
        if self.kernel.has_sums and rule != "rigorous":
            rigorous = _RigorousRun(self, bound, options, specs)
            for name, each in expected.items():
                if each.bounds:
                    bounds = each.bounds._replace(rigorous=partial(rigorous.radius, name))
                    expected[name] = each._replace(bounds=bounds)
        if not expected:
            raise InputError(f"{self._file}: the kernel wrote nothing, so there is no golden")
        metadata = {
            "entry": self.kernel.function.name,
            "launch": options._asdict(),
            "scalars": bound.scalars,
            "steps": [
                "Each operation is rounded once to its type, ties to even; none is fused.",
                f"Products follow the rule {options.dot}.",
            ],
            "tolerance": tolerance_text(rule),
            "warnings": warnings,
            "printed": judged.launch.printed,
        }
        return GoldenData(bound.given, expected, metadata)

    def cost(
        self,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 1,
        args: Any = None,
        **launch: Any,
    ) -> OpCounts:
        """The kernel is run, on the case's inputs or else on seeded ones."""
        if chip is not None or cores != 1:
            raise InputError(
                "a Triton kernel's counts depend on no chip, so leave out --chip and --cores"
            )
        options, given = self._options(launch), self._input_source(args)
        bound, tally = (
            self._bind(InputSource(given.arrays, given.label, 0)),
            OpCounts(self.kernel.function.name, math.prod(options.grid)),
        )
        with np.errstate(all="ignore"):
            self.kernel.run(bound.buffers, bound.values, options, tally=tally).launch.flush()
        return tally

    def files(self, golden: Golden) -> dict[str, str]:
        arguments: list[dict[str, Any]] = []
        for argument, kind in self._parameters:
            name, metadata = argument.name, {"kind": "scalar", "dtype": kind.element.name}
            if name in golden.given:
                spec, role = (
                    golden.given[name].spec,
                    "descriptor" if is_block_pointer(kind) else "pointer",
                )
                metadata = {"kind": role, "dtype": spec.format.name}
                more = {"shape": spec.shape, "output": name in golden.expected}
            arguments.append(
                {
                    "name": name,
                    **metadata,
                    **(
                        more
                        if name in golden.given
                        else {"value": golden.metadata["scalars"][name]}
                    ),
                }
            )
        launch, printed = golden.metadata["launch"], golden.metadata["printed"]
        case = case_text(
            kernel=golden.metadata["entry"],
            grid=launch["grid"],
            num_warps=launch["num_warps"],
            args=arguments,
        )
        lines = {"stdout.txt": "".join(f"{line}\n" for line in printed)} if printed else {}
        return {"kernel.ttir": self._text, "case.json": case, **lines}


@dataclass
class _RigorousRun:
    """A second run under the rigorous rule, put off until a radius is needed. It can be pickled."""

    program: Ttir
    bound: Bound
    options: LaunchOptions
    outputs: Mapping[int, TensorSpec]
    """The output tensors, by the number of their buffer."""

    def radius(self, name: str) -> Array:
        return self._expected[name].tolerance

    @cached_property
    def _expected(self) -> dict[str, Expected]:
        bound = self.bound
        with np.errstate(all="ignore"):
            result = self.program.kernel.run(bound.buffers, bound.values, self.options, "rigorous")
            return {spec.name: _expected(n, spec, result) for n, spec in self.outputs.items()}


def reported(outcome: LaunchResult) -> list[str]:
    """Print what the kernel did, and give its notices."""
    for line in outcome.launch.printed:
        print(printable(line))
    return outcome.launch.flush()


def _expected(number: int, spec: TensorSpec, outcome: LaunchResult) -> Expected:
    element = signless(spec.format)
    found = outcome.memory.whole(number, element)
    if element is not spec.format:
        found = _as_unsigned(found, values_of(found).view(spec.format.compute_dtype))
    found = moved(found, lambda array: array.reshape(1, *spec.shape))
    return expected_of(spec, found, found)


def _as_unsigned(x: Any, values: Array) -> Any:
    """An interval of signed values holds only while it is not negative."""
    if type(x) is not BoundedValue:
        return values
    (low, high), exact = span_of(x), point(values).low
    is_open = low < high
    return BoundedValue(
        values,
        x.span._replace(
            low=np.where(is_open, low, exact), high=np.where(is_open, high, exact)
        ).lost(is_open & (low < 0)),
    )
