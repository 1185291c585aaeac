"""The golden of a matmul contract."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import yaml

from tilewright.cases import inputs
from tilewright.cases.data import GoldenData
from tilewright.cases.expected import Expected, ToleranceBounds, bounds_dtype
from tilewright.cases.golden import FaultHypothesis, Golden
from tilewright.cases.program import InputSource, Program, refuse_options
from tilewright.cases.tensors import InputTensor, TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.matmul.contract import SIZES, Contract, Tensor
from tilewright.matmul.diagnostics import findings
from tilewright.matmul.epilogue import ELEMENTWISE, OPS
from tilewright.matmul.products import Product
from tilewright.matmul.reading import MAX_SIZE
from tilewright.matmul.writing import as_fields
from tilewright.numerics import codec
from tilewright.numerics.casting import numbers
from tilewright.numerics.conventions import MX_RULES, OVERFLOWS, ROUNDINGS
from tilewright.numerics.formats import E8M0
from tilewright.numerics.layouts import Layout
from tilewright.numerics.mx import block_count, mx_codes
from tilewright.numerics.sums import tolerance_text

MAX_MULTIPLY_ADDS = 1 << 41
_TAIL_UNITS = (16, 32, 64, 128, 256, 512)


def _along_k(name: str, array: Array) -> Array:
    """With K last, or back again."""
    return array.swapaxes(-1, -2) if name == "b" else array


class Matmul(Program):
    kind = "matmul"

    def __init__(self, contract: Contract) -> None:
        self._contract = contract

    @property
    def parameters(self) -> list[str]:
        return [tensor.name for tensor in self._contract.inputs]

    @property
    def size_names(self) -> list[str]:
        return list(SIZES)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: values[0] for name, values in self.contract.sizes.items()}

    def with_sizes(self, sizes: Mapping[str, int]) -> "Matmul":
        for name, size in sizes.items():
            if not 1 <= size <= MAX_SIZE:
                raise InputError(f"{name} must be from 1 to {MAX_SIZE:,}, not {size:,}")
        program = Matmul(self._contract.at(**sizes))
        program.specs  # noqa: B018 - it checks the contract
        return program

    @cached_property
    def contract(self) -> Contract:
        """Once it is known to be complete and consistent."""
        contract = self._contract
        problems = [f"{finding}." for finding in findings(contract)]
        problems += [
            f"blocking: {step.name}: there is no back end for {step.op}, which is not elementwise."
            for step in contract.steps
            if not contract.missing and OPS[step.op].kind != ELEMENTWISE
        ]
        problems += [
            f"blocking: {name}: a golden needs one size. Give one, or a table with --cases."
            for name, values in contract.sizes.items()
            if len(values) > 1
        ]
        work = math.prod(values[0] for values in contract.sizes.values())
        if not problems and work > MAX_MULTIPLY_ADDS:
            problems = [f"{work:,} multiply-adds; the limit is {MAX_MULTIPLY_ADDS:,}"]
        if problems:
            raise InputError(f"{contract.label}: {' '.join(problems)}")
        return contract

    @cached_property
    def specs(self) -> dict[str, TensorSpec]:
        tensors = (*self.contract.inputs, self.contract.out)
        try:
            return {spec.name: spec for tensor in tensors for spec in self._specs_of(tensor)}
        except InputError as error:
            raise InputError(f"{self.contract.label}: {error}") from None

    def _specs_of(self, tensor: Tensor) -> Iterator[TensorSpec]:
        sizes, groups = self.contract.sizes, self.contract.groups
        leading = list(sizes.get("batch", [])) if len(tensor.axes) == 2 else []
        leading += [len(groups)] * bool(groups and tensor.name == "b")
        shape = (*leading, *(sizes[axis][0] for axis in tensor.axes))
        yield TensorSpec(
            tensor.name, tensor.format, shape, Layout(tensor.layout, tensor.transposed, tensor.c0)
        )
        if tensor.mx:
            rows = sizes["m" if tensor.name == "a" else "n"][0]
            layout = Layout("scales", transposed=tensor.contiguous_axis != "k")
            yield TensorSpec(
                f"{tensor.name}_scale", E8M0, (*leading, rows, block_count(sizes["k"][0])), layout
            )

    def _inputs(self, input_source: InputSource) -> tuple[dict[str, Array], dict[str, Array]]:
        """And the sources of those that were quantised. Narrow ones are read from their bytes."""
        input_source.check_names(self.specs)
        arrays: dict[str, Array] = {}
        sources = {}
        for tensor in self.contract.inputs:
            name, spec = tensor.name, self.specs[tensor.name]
            if tensor.mx and f"{name}_scale" not in input_source.arrays:
                sources[name] = self._source(spec, input_source)
                arrays |= self._quantised(
                    tensor, sources[name], str(tensor.mx), input_source.threads
                )
            elif name in input_source.arrays or tensor.mx:
                arrays |= self._given(tensor, input_source)
            else:
                arrays[name] = self._seeded(spec, input_source)
        for name, values in arrays.items():
            if self.specs[name].format.bits <= 8:
                arrays[name] = self.specs[name].unpacked(self.specs[name].packed(values))
        return arrays, sources

    def _given(self, tensor: Tensor, input_source: InputSource) -> dict[str, Array]:
        arrays = {}
        for spec in self._specs_of(tensor):
            if spec.name not in input_source.arrays:
                raise InputError(
                    f"{input_source.label_of(spec.name)} must be given beside its scales"
                )
            label = input_source.label_of(spec.name)
            array = as_array(input_source.arrays[spec.name], label)
            if len(tensor.axes) < 2 and array.size == math.prod(spec.shape) == max(
                array.shape, default=1
            ):
                array = array.reshape(spec.shape)
            arrays[spec.name] = spec.read(array, label)
        return arrays

    def _seeded(self, spec: TensorSpec, input_source: InputSource) -> Array:
        """Scales are positive. Those of an integer product bring it into float16's range."""
        seed, profile = input_source.seed_for(spec), input_source.profile
        if not spec.name.endswith("_scale") or profile == "integer" or not spec.format.is_float:
            return inputs.seeded(
                seed, spec.name, spec.shape, spec.format, profile, input_source.threads
            )
        values = inputs.source(seed, spec.name, spec.shape, spec.format, "positive")
        shrink = (
            1 if self.contract.accumulator.is_float else 2.0 ** (-10 // len(self.contract.scales))
        )
        return codec.rounded(values * shrink, spec.format, inputs.SATURATING)

    def _source(self, spec: TensorSpec, input_source: InputSource) -> Array:
        name, label = spec.name, input_source.label_of(spec.name)
        if name in input_source.arrays:
            array = as_array(input_source.arrays[name], label)
            spec.check_shape(array, label)
            if array.itemsize == 1:
                raise InputError(f"{label} holds elements, so {name}_scale must be given too")
            return codec.as_floats(numbers(array, label))
        shape = _along_k(name, np.broadcast_to(0, spec.shape)).shape
        settings = spec.format, input_source.profile, input_source.threads
        return _along_k(
            name, inputs.source(input_source.seed_for(spec), name, shape, *settings, is_mx=True)
        )

    @staticmethod
    def _quantised(
        tensor: Tensor, source: Array, rule: str, threads: int | None
    ) -> dict[str, Array]:
        elements, scales = mx_codes(_along_k(tensor.name, source), tensor.format, rule, threads)
        codes = np.ascontiguousarray(_along_k(tensor.name, elements))
        decoded = codec.decoded(codes, tensor.format)
        return {tensor.name: decoded, f"{tensor.name}_scale": codec.decoded(scales, E8M0)}

    def _expected(self, product: Product, rows: Array | None = None) -> Expected:
        spec = self.specs["out"]
        if rows is not None:
            spec = TensorSpec(spec.name, spec.format, (len(rows), spec.shape[-1]))
        rows = np.arange(math.prod(spec.shape[:-1])) if rows is None else rows
        values, bounds = np.empty(spec.shape, spec.format.compute_dtype), None
        for place, uncast in product.blocks(rows):
            found, spans = product.cast(uncast, product.contract.out.cast)
            if spans and not bounds:
                bounds = ToleranceBounds(
                    *(np.empty(spec.shape, bounds_dtype(spec.format)) for _ in spans)
                )
            for whole, part in zip((values, *(bounds or ())), (found, *(spans or ())), strict=True):
                whole.reshape(len(rows), -1)[place] = part
        return Expected(spec, values, bounds)

    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]:
        refuse_options(launch, "a matmul contract")
        expected = self._expected(Product(self.contract, self._inputs(input_source)[0], ()))
        return {"out": codec.typed(expected.values, expected.spec.format)}

    def _execute(self, input_source: InputSource, rule: str | None, **launch: Any) -> GoldenData:
        refuse_options(launch, "a matmul contract")
        contract = replace(self.contract, rule=rule or self.contract.rule)
        arrays, sources = self._inputs(input_source)
        expected = self._expected(Product(contract, arrays, (contract.rule, "rigorous")))
        given = {name: InputTensor(self.specs[name], values) for name, values in arrays.items()}
        metadata = {
            "steps": contract.formula(),
            "accumulator": contract.accumulator.name,
            "cast": contract.out.cast._asdict(),
            "mx": {t.name: {"rule": t.mx, **_ELEMENTS} for t in (contract.a, contract.b) if t.mx},
            "tolerance": tolerance_text(contract.rule, contract.sum_bits),
        }
        return GoldenData(given, {"out": expected}, metadata, sources=sources)

    def _contract_of(self, golden: Golden) -> Contract:
        """Return the contract with the tolerance rule that the golden was computed under."""
        return replace(self.contract, rule=golden.metadata["tolerance"]["rule"])

    def files(self, golden: Golden) -> dict[str, str]:
        fields = as_fields(self._contract_of(golden))
        return {"matmul.yaml": yaml.safe_dump(fields, sort_keys=False)}

    def fault_hypotheses(self, golden: Golden, name: str, rows: Array) -> Iterator[FaultHypothesis]:
        held: dict[str, InputTensor | Expected] = {**golden.given, **golden.expected}
        for key, spec in self.specs.items():
            if key not in held or held[key].spec.shape != spec.shape:
                raise InputError(f"{self.contract.label}: the golden has no {spec}")
        arrays = {name: given.values for name, given in golden.given.items()}
        for cause, contract, changed in self._mistakes(golden):
            product = Product(contract, arrays | changed, (contract.rule,))
            yield FaultHypothesis(cause, self._expected(product, rows))

    def _mistakes(self, golden: Golden) -> Iterator[tuple[str, Contract, dict[str, Array]]]:
        contract = self._contract_of(golden)
        cast, k = contract.out.cast, contract.sizes["k"][0]

        def casting(**change: Any) -> Contract:
            return replace(contract, out=replace(contract.out, cast=cast._replace(**change)))

        for rule in OVERFLOWS if contract.out.format.has_nan else ():
            if rule != cast.overflow:
                yield (
                    f"the overflow rule {rule}, in place of {cast.overflow}",
                    casting(overflow=rule),
                    {},
                )
        for mode in ROUNDINGS:
            if mode != cast.rounding:
                yield (
                    f"the rounding mode {mode}, in place of {cast.rounding}",
                    casting(rounding=mode),
                    {},
                )
        quantised = [t for t in (contract.a, contract.b) if t.name in golden.sources]
        for rule in MX_RULES:
            others = [tensor for tensor in quantised if tensor.mx != rule]
            found = {t.name: self._quantised(t, golden.sources[t.name], rule, None) for t in others}
            for names in dict.fromkeys(
                [tuple(found), *((name,) for name in found)] if found else []
            ):
                changed = {key: array for name in names for key, array in found[name].items()}
                yield f"the MX scale rule {rule}, for {' and '.join(names)}", contract, changed
        for kept in sorted({k - 1, *((k - 1) // unit * unit for unit in _TAIL_UNITS)} - {0})[::-1]:
            a = golden.given["a"].values.copy()
            a[..., kept:] = 0
            yield f"a tail block of K left out: the last {k - kept:,} of {k:,}", contract, {"a": a}
        if contract.bias and contract.scales and contract.bias.format.is_float:
            other = "before_scale" if contract.bias_order == "after_scale" else "after_scale"
            yield f"the bias added {other}", replace(contract, bias_order=other), {}
        if contract.bias:
            yield "the bias left out", replace(contract, bias=None), {}
        if other := {"gelu": "gelu_tanh", "gelu_tanh": "gelu"}.get(contract.activation or "", ""):
            yield f"the activation {other}", replace(contract, activation=other), {}


_ELEMENTS = {"block": 32, "rounding": "rint", "overflow": "saturate"}
