"""The front end for matmul contracts."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tilewright.cases.data import GoldenData
from tilewright.cases.expected import ExpectedTensor
from tilewright.cases.golden import FaultHypothesis, Golden
from tilewright.cases.program import InputSource, Program, refuse_options
from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.matmul.accumulation import tolerance_metadata
from tilewright.matmul.binding import ContractInputs, bind_inputs, split_inputs
from tilewright.matmul.contract import MAX_SIZE, SIZES, Contract
from tilewright.matmul.diagnostics import find_issues
from tilewright.matmul.epilogue import ELEMENTWISE, OPS
from tilewright.matmul.faults import likely_faults
from tilewright.matmul.products import ContractEvaluator
from tilewright.matmul.sampling import SampledMatmul
from tilewright.matmul.specs import tensor_specs
from tilewright.matmul.writing import contract_text
from tilewright.numerics import codec

MAX_MULTIPLY_ADDS = 1 << 41
_ELEMENT_CAST = {"rounding": "rint", "overflow": "saturate"}
"""How the elements of every quantised operand are rounded, as the manifest records it."""


class MatmulProgram(Program):
    """A matmul contract as a `Program`.

    The contract is checked only when it is first used, since `with_sizes` may yet complete it.
    """

    kind = "matmul"

    def __init__(self, contract: Contract) -> None:
        self._unchecked = contract

    @cached_property
    def contract(self) -> Contract:
        """The contract, once it is known that a golden can be computed from it."""
        _check_computable(self._unchecked)
        return self._unchecked

    @cached_property
    def specs(self) -> dict[str, TensorSpec]:
        """The inputs and the output, by name."""
        contract = self.contract
        try:
            return tensor_specs(contract)
        except InputError as error:
            raise InputError(f"{contract.label}: {error}") from None

    @property
    def parameters(self) -> list[str]:
        return [tensor.name for tensor in self._unchecked.inputs]

    @property
    def size_names(self) -> list[str]:
        return list(SIZES)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: self.contract.size(name) for name in self.contract.sizes}

    def with_sizes(self, sizes: Mapping[str, int]) -> "MatmulProgram":
        for name, size in sizes.items():
            if not 1 <= size <= MAX_SIZE:
                raise InputError(f"{name} must be from 1 to {MAX_SIZE:,}, not {size:,}")
        program = MatmulProgram(self._unchecked.with_sizes(sizes))
        program.specs  # noqa: B018 - computing the specs checks the contract and the tensors' sizes
        return program

    def files(self, golden: Golden) -> dict[str, str]:
        return {"matmul.yaml": contract_text(self._contract_of(golden))}

    def _run(self, input_source: InputSource, **launch: Any) -> dict[str, Array]:
        refuse_options(launch, "a matmul contract")
        _, out = self._compute(self.contract, input_source, rules=())
        return {"out": codec.to_user_dtype(out.values, out.spec.format)}

    def _execute(self, input_source: InputSource, rule: str | None, **launch: Any) -> GoldenData:
        refuse_options(launch, "a matmul contract")
        contract = self.contract if rule is None else replace(self.contract, rule=rule)
        inputs, out = self._compute(contract, input_source, rules=(contract.rule, "rigorous"))
        return GoldenData(
            input_tensors=inputs.tensors,
            output_tensors={"out": out},
            metadata=_metadata(contract),
            sources=inputs.sources,
        )

    def _compute(
        self, contract: Contract, input_source: InputSource, rules: tuple[str, ...]
    ) -> tuple[ContractInputs, ExpectedTensor]:
        """Bind the inputs, and return them with the output under these tolerance rules."""
        inputs = bind_inputs(contract, self.specs, input_source)
        arrays, b_matrix = split_inputs(contract, inputs.tensors)
        out = ContractEvaluator(contract, arrays, b_matrix, rules).evaluate(self.specs["out"])
        if input_source.is_from_file and contract.groups[-1:] == (0,):
            # An expert without rows is skipped, but a file's checksum is verified only at its end.
            b_matrix(len(contract.groups) - 1)
        return inputs, out

    @property
    def _streamed_inputs(self) -> Collection[str]:
        return [name for name, spec in self.specs.items() if spec.is_streamed]

    @property
    def expert_rows(self) -> Sequence[int]:
        return self.contract.groups

    def fault_hypotheses(
        self, golden: Golden, name: str, rows: Array, columns: Array
    ) -> Iterator[FaultHypothesis]:
        self._check_shapes(golden)
        sample = SampledMatmul(self._contract_of(golden), golden, rows, columns)
        spec = TensorSpec(name, self.contract.out.format, (len(rows), len(columns)))
        for fault in likely_faults(sample):
            arrays = {**sample.arrays, **fault.changed_inputs}
            b_matrix = fault.b_matrix or sample.b_matrix
            evaluator = ContractEvaluator(fault.contract, arrays, b_matrix, (sample.contract.rule,))
            yield FaultHypothesis(fault.cause, evaluator.evaluate(spec))

    def _contract_of(self, golden: Golden) -> Contract:
        """Return the contract with the tolerance rule that the golden was computed under."""
        return replace(self.contract, rule=golden.metadata["tolerance"]["rule"])

    def _check_shapes(self, golden: Golden) -> None:
        """Check that a golden fits the contract, which may have been edited since it was saved."""
        tensors = golden.input_tensors
        for name, spec in self.specs.items():
            if name != "out" and (name not in tensors or tensors[name].spec.shape != spec.shape):
                raise InputError(
                    f"{self.contract.label}: the contract has {spec}, but the golden does not"
                )


def _check_computable(contract: Contract) -> None:
    """Raise one InputError with every reason why the contract has no golden."""
    problems = [f"{issue}." for issue in find_issues(contract)]
    if not contract.missing:  # Otherwise a step may have an unknown operation.
        problems += [
            f"blocking: {step.name}: there is no back end for {step.op}, which is not elementwise."
            for step in contract.steps
            if OPS[step.op].kind != ELEMENTWISE
        ]
    problems += [
        f"blocking: {name}: a golden needs one size. Give one, or a table of them with --cases."
        for name, values in contract.sizes.items()
        if len(values) > 1
    ]
    if problems:
        raise InputError(f"{contract.label}: {' '.join(problems)}")

    multiply_adds = math.prod(map(contract.size, contract.sizes))
    if multiply_adds > MAX_MULTIPLY_ADDS:
        raise InputError(
            f"{contract.label}: the product takes {multiply_adds:,} multiply-adds; "
            f"the limit is {MAX_MULTIPLY_ADDS:,}"
        )


def _metadata(contract: Contract) -> dict[str, Any]:
    """Return the fields of the manifest that say how the output was computed."""
    mx = {}
    scalings = {}
    for tensor in (contract.a, contract.b):
        scaling = tensor.scaling
        if scaling and tensor.mx:
            mx[tensor.name] = {"rule": tensor.mx, "block": scaling.length, **_ELEMENT_CAST}
        elif scaling:
            scalings[tensor.name] = {
                "name": scaling.name,
                "block": [scaling.rows, scaling.length],
                "value": " * ".join(tensor.input_names),
                **_ELEMENT_CAST,
            }
    return {
        "steps": contract.formula(),
        "accumulator": contract.accumulator.name,
        "cast": contract.out.cast._asdict(),
        "mx": mx,
        **({"scaling": scalings} if scalings else {}),
        "tolerance": tolerance_metadata(contract),
    }
