"""Declares the `broadcast` model, whose formulas are in `kernels/broadcast/`.

A *MicroAPI* is a vector instruction of the Ascend 950. A *counter* is an output that counts one use
of one MicroAPI. A *leaf* is one of the code paths among which the device routine chooses.
"""

from typing import Any, NamedTuple

from tilewright.chips.chip import Chip
from tilewright.chips.microapi import VECTOR_CORE_FIELDS, Price, price_of
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, SHAPE, Choice, ElementType
from tilewright.datasets.errors import InputError
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.broadcast.cost import broadcast
from tilewright.kernels.broadcast.instructions import Counts
from tilewright.kernels.broadcast.leaves import BRANCHES
from tilewright.kernels.broadcast.limits import STATUSES
from tilewright.models.declaration import Input, Model, Output, Parameter

_SUPPORTED_DTYPES = (
    "int8",
    "uint8",
    "int16",
    "uint16",
    "float16",
    "bfloat16",
    "int32",
    "uint32",
    "float32",
    "int64",
    "uint64",
)
_MAX_LANE_BITS = 32
_MIN_INDEX_BITS = 16
_REGISTER_CONTENTS = {
    "tensor": "the tensor",
    "data": "data",
    "offset": "offsets",
    "idx": "gather indices",
    "gen": "an index table being built",
}


class Instruction(NamedTuple):
    """The instruction that a counter counts."""

    api: str
    """The name of the MicroAPI, under which the chip file lists its prices."""
    register: str
    """What the register holds, as a key of `_REGISTER_CONTENTS`. This decides its dtype."""
    mode: str
    """How the instruction is used, which tells apart the counters of one MicroAPI."""


INSTRUCTIONS = {
    "data_copy": Instruction("Load", "tensor", "plain copy"),
    "load_aligned": Instruction("Load", "data", "whole register"),
    "load_brc": Instruction("Load", "data", "one element into every lane"),
    "load_e2b": Instruction("Load", "data", "eight elements, a block each"),
    "load_unaligned_pre": Instruction("LoadUnAlignPre", "data", "starts unaligned loads"),
    "load_unaligned": Instruction("Load", "data", "unaligned"),
    "store_aligned": Instruction("Store", "data", "aligned"),
    "store_unaligned": Instruction("Store", "data", "unaligned"),
    "store_unaligned_post": Instruction("StoreUnAlignPost", "data", "ends unaligned stores"),
    "update_mask": Instruction("UpdateMask", "data", "from a remaining count"),
    "create_mask": Instruction("CreateMask", "data", "all lanes"),
    "deinterleave": Instruction("DeInterleave", "data", "packs two gathered registers"),
    "gather_block": Instruction("GatherB", "data", "whole blocks"),
    "offset_load": Instruction("Load", "offset", "block offsets"),
    "idx_create_mask": Instruction("CreateMask", "idx", "all lanes"),
    "idx_load": Instruction("Load", "idx", "index table"),
    "idx_duplicate": Instruction("Duplicate", "idx", "fill"),
    "idx_muls": Instruction("Muls", "idx", "times a scalar"),
    "idx_add": Instruction("Add", "idx", "plus a register"),
    "idx_adds": Instruction("Adds", "idx", "plus a scalar"),
    "idx_gather": Instruction("Gather", "idx", "by index"),
    "gen_create_mask": Instruction("CreateMask", "gen", "all lanes"),
    "gen_arange": Instruction("Arange", "gen", "lane numbers"),
    "gen_duplicate": Instruction("Duplicate", "gen", "fill"),
    "gen_div": Instruction("Div", "gen", "by a register"),
    "gen_mul": Instruction("Mul", "gen", "times a register"),
    "gen_sub": Instruction("Sub", "gen", "minus a register"),
    "gen_mul_add_dst": Instruction("MulAddDst", "gen", "multiply and accumulate"),
    "gen_store": Instruction("Store", "gen", "index table"),
    "scalar_duplicate": Instruction("Duplicate", "data", "fill from a scalar"),
}


def register_dtype(register: str, dtype: DType) -> str:
    """Return the dtype of a register when the tensor has this dtype. Prices depend on it."""
    lane_bits = min(dtype.bits, _MAX_LANE_BITS)
    index_bits = max(lane_bits, _MIN_INDEX_BITS)
    dtypes = {
        "tensor": dtype.name,
        "data": f"uint{lane_bits}",
        "offset": "uint32",
        "idx": f"uint{index_bits}",
        "gen": f"int{index_bits}",
    }
    return dtypes[register]


def instruction_price(chip: Chip, counter: str, dtype: DType) -> Price:
    """Return the latency and throughput of a counter's instruction, for a tensor of this dtype."""
    api, register, _ = INSTRUCTIONS[counter]
    if api.lower() not in chip["microapi_costs"]:
        raise InputError(f"{chip.path}: missing field 'microapi_costs.{api}'")
    return price_of(chip["microapi_costs"], api, register_dtype(register, dtype))


def _price_list(chip: Chip, dtype: DType) -> list[int]:
    prices = [instruction_price(chip, counter, dtype) for counter in Counts._fields]
    latencies = [price.latency for price in prices]
    throughputs = [price.throughput for price in prices]
    return latencies + throughputs


def _element_bytes(chip: Chip, dtype: DType) -> int:
    return dtype.bits // 8 if dtype.name in _SUPPORTED_DTYPES else 0


def _recorded_constants(chip: Chip) -> dict[str, Any]:
    """Return the chip's constants, without the prices of MicroAPIs that Broadcast never issues."""
    issued = {instruction.api.lower() for instruction in INSTRUCTIONS.values()}
    costs = {api: prices for api, prices in chip["microapi_costs"].items() if api in issued}
    return {"vf_head_cycles": chip["vf_head_cycles"], "microapi_costs": costs}


def _counter_output(name: str) -> Output:
    api, register, mode = INSTRUCTIONS[name]
    doc = f"count of {api} on {_REGISTER_CONTENTS[register]} ({mode})"
    return Output(name, INTEGER, "instructions", doc)


_INPUTS = [
    Input("dtype", ElementType(), doc="element type of the tensor"),
    Input("src", SHAPE, "elements", "shape of the source, outermost axis first"),
    Input("dst", SHAPE, "elements", "shape of the destination, outermost axis first"),
    Input(
        "const_rank",
        INTEGER,
        doc="the rank if it is known at compile time, and otherwise -1; if it is left out, the "
        "rank is taken to be known",
        default=ABSENT,
    ),
    Input(
        "scalar", BOOLEAN, doc="whether the source is a scalar instead of a tensor", default=False
    ),
]

_PARAMETERS = [
    Parameter("vf_head_cycles", INTEGER, "cycles", "fixed cost of starting a vector function"),
    Parameter(
        "element_bytes",
        INTEGER,
        "bytes",
        "size of one element, or 0 for an unsupported dtype",
        lookup=_element_bytes,
        overridable=False,
    ),
    Parameter(
        "prices",
        INTEGER,
        "cycles",
        "the latency of every counter's instruction, followed by every throughput",
        lookup=_price_list,
        overridable=False,
    ),
]

_OUTPUTS = [
    Output("branch", Choice(BRANCHES), doc="the code path (leaf) that the device takes"),
    Output(
        "helper_calls",
        INTEGER,
        "calls",
        "times that the code path runs; the counts cover all of them",
    ),
    *(_counter_output(name) for name in Counts._fields),
    Output(
        "cycles",
        INTEGER,
        "cycles",
        "predicted cycles: vf_head_cycles + the largest latency + the issue cycles of all "
        "instructions",
    ),
]

BROADCAST = Model(
    name="broadcast",
    version=1,
    summary="Broadcast of one Ascend tile: its code path, instructions and cycles",
    chip="ascend950",
    chip_fields=VECTOR_CORE_FIELDS,
    inputs=_INPUTS,
    parameters=_PARAMETERS,
    outputs=_OUTPUTS,
    objective="cycles",
    statuses=STATUSES,
    formula=broadcast,
    constants=_recorded_constants,
)
