"""TTIR text as a `Program`."""

import math
import os
from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.golden.case_file import Argument, Case, Known, case_text, read_setting
from tilewright.golden.expecting import expected_of
from tilewright.golden.program import Program, Supply, refuse_options
from tilewright.golden.result import Expected, Golden
from tilewright.golden.tensors import Slot
from tilewright.numerics import codec
from tilewright.programs.diagnostics import Findings
from tilewright.programs.ir import Type
from tilewright.programs.operation import Ranged, moved, span_of, values_of
from tilewright.tolerances.intervals import point
from tilewright.tolerances.sums import tolerance_text
from tilewright.triton.binding import Binder, Bound
from tilewright.triton.launching import Kernel, Options, Outcome
from tilewright.triton.operands import is_block_pointer, signless
from tilewright.triton.tally import Tally
from tilewright.triton.translator import Translator
from tilewright.values.layout import printable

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

    def check(self) -> Findings:
        if self._module.findings:
            self.kernel  # noqa: B018 - there must be one
        return self._module.findings

    @cached_property
    def kernel(self) -> Kernel:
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
        return Kernel(functions[self._entry or public[0]], self._file)

    @cached_property
    def _parameters(self) -> list[tuple[Argument, Type]]:
        """A case's arguments bind by position."""
        declared, stated = self.kernel.function.parameters, self._case.arguments
        if stated and len(stated) != len(declared):
            raise InputError(
                f"{self._file}: {len(declared)} parameters, and its case.json lists {len(stated)}"
            )
        named = stated or [Argument(name[1:], None, None, None, None) for name, _ in declared]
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

    def _options(self, launch: dict[str, Any]) -> Options:
        usual: dict[str, Any] = {"grid": self._case.grid, "num_warps": self._case.num_warps or 4}
        stated = usual | {name: launch.pop(name) for name in Options._fields if name in launch}
        refuse_options(launch, "a Triton kernel")
        if any(name in self._settings for name in _GRID):
            before = Options.of(stated["grid"] or 1).grid
            stated["grid"] = [
                self._settings.get(name, size) for name, size in zip(_GRID, before, strict=True)
            ]
        if stated["grid"] is None:
            raise InputError(f"{self._file}: no grid; give one, as in --grid 8,1,1")
        return Options.of(**stated)

    def _bind(self, supply: Supply) -> Bound:
        supply.check_names(self.parameters)
        for name in self._settings.keys() - {*self.parameters, *self.size_names}:
            raise InputError(f"{self._file}: {unknown('parameter', name, self.parameters)}")
        return Binder(self._file, self._settings, self.sizes).bind(self._parameters, supply)

    def _outputs(self, bound: Bound, outcome: Outcome) -> dict[int, Slot]:
        """Those that the case marks, and any other that was written."""
        marked = {argument.name for argument, _ in self._parameters if argument.is_output}
        numbered = enumerate((each.slot for each in bound.given.values()), start=1)
        return {
            number: slot
            for number, slot in numbered
            if slot.name in marked or number in outcome.memory.written
        }

    def _run(self, supply: Supply, **launch: Any) -> dict[str, Array]:
        options, bound = self._options(launch), self._bind(supply)
        outcome = self.kernel.run(bound.buffers, bound.values, options)
        reported(outcome)
        outputs = self._outputs(bound, outcome).items()
        return {
            s.name: codec.typed(s.unpacked(outcome.memory.bytes_of(n)), s.format)
            for n, s in outputs
        }

    def _golden(self, supply: Supply, rule: str | None, **launch: Any) -> Golden:
        options, bound, rule = self._options(launch), self._bind(supply), rule or "drift"
        bound.given.update({n: g._replace(values=g.values.copy()) for n, g in bound.given.items()})
        judged = self.kernel.run(bound.buffers, bound.values, options, rule)
        warnings, slots = reported(judged), self._outputs(bound, judged)
        expected = {slot.name: _expected(number, slot, judged) for number, slot in slots.items()}

        @cache
        def rigorous() -> dict[str, Expected]:
            with np.errstate(all="ignore"):
                outer = self.kernel.run(bound.buffers, bound.values, options, "rigorous")
                return {slot.name: _expected(number, slot, outer) for number, slot in slots.items()}

        for name, each in expected.items() if self.kernel.has_sums and rule != "rigorous" else ():
            if each.bounds:
                later = partial(lambda name: rigorous()[name].tolerance, name)
                expected[name] = each._replace(bounds=each.bounds._replace(rigorous=later))
        if not expected:
            raise InputError(f"{self._file}: the kernel wrote nothing, so there is no golden")
        about = supply.about() | {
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
        return Golden(bound.given, expected, about, self)

    def cost(
        self,
        chip: str | os.PathLike[str] | None = None,
        cores: int = 1,
        args: Any = None,
        **launch: Any,
    ) -> Tally:
        """The kernel is run, on the case's inputs or else on seeded ones."""
        if chip is not None or cores != 1:
            raise InputError(
                "a Triton kernel's counts depend on no chip, so leave out --chip and --cores"
            )
        options, given = self._options(launch), self._supply(args)
        bound, tally = (
            self._bind(Supply(given.arrays, given.label, 0)),
            Tally(self.kernel.function.name, math.prod(options.grid)),
        )
        with np.errstate(all="ignore"):
            self.kernel.run(bound.buffers, bound.values, options, tally=tally).launch.flush()
        return tally

    def files(self, golden: Golden) -> dict[str, str]:
        arguments: list[dict[str, Any]] = []
        for argument, kind in self._parameters:
            name, about = argument.name, {"kind": "scalar", "dtype": kind.element.name}
            if name in golden.given:
                slot, role = (
                    golden.given[name].slot,
                    "descriptor" if is_block_pointer(kind) else "pointer",
                )
                about = {"kind": role, "dtype": slot.format.name}
                more = {"shape": slot.shape, "output": name in golden.expected}
            arguments.append(
                {
                    "name": name,
                    **about,
                    **(more if name in golden.given else {"value": golden.about["scalars"][name]}),
                }
            )
        launch, printed = golden.about["launch"], golden.about["printed"]
        case = case_text(
            kernel=golden.about["entry"],
            grid=launch["grid"],
            num_warps=launch["num_warps"],
            args=arguments,
        )
        lines = {"stdout.txt": "".join(f"{line}\n" for line in printed)} if printed else {}
        return {"kernel.ttir": self._text, "case.json": case, **lines}


def reported(outcome: Outcome) -> list[str]:
    """Print what the kernel did, and give its notices."""
    for line in outcome.launch.printed:
        print(printable(line))
    return outcome.launch.flush()


def _expected(number: int, slot: Slot, outcome: Outcome) -> Expected:
    element = signless(slot.format)
    found = outcome.memory.whole(number, element)
    if element is not slot.format:
        found = _as_unsigned(found, values_of(found).view(slot.format.carrier))
    found = moved(found, lambda array: array.reshape(1, *slot.shape))
    return expected_of(slot, found, found)


def _as_unsigned(x: Any, values: Array) -> Any:
    """An interval of signed values holds only while it is not negative."""
    if type(x) is not Ranged:
        return values
    (low, high), exact = span_of(x), point(values).low
    is_open = low < high
    return Ranged(
        values,
        x.span._replace(
            low=np.where(is_open, low, exact), high=np.where(is_open, high, exact)
        ).lost(is_open & (low < 0)),
    )
