"""The declaration of the `broadcast` model, and the real instruction behind each counter."""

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

SUPPORTED = (
    *("int8", "uint8", "int16", "uint16", "float16", "bfloat16"),
    *("int32", "uint32", "float32", "int64", "uint64"),
)


class Instruction(NamedTuple):
    api: str
    register: str
    """What the register holds, which sets its type: see `register_dtype`."""
    mode: str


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
    """Prices go by the register's type, not the tensor's. Lanes are at most 32 bits wide."""
    lane = min(dtype.bits, 32)
    index = max(lane, 16)
    types = {"data": f"uint{lane}", "idx": f"uint{index}", "gen": f"int{index}"}
    return (types | {"tensor": dtype.name, "offset": "uint32"})[register]


def instruction_price(chip: Chip, counter: str, dtype: DType) -> Price:
    api, register, _ = INSTRUCTIONS[counter]
    if api.lower() not in chip["microapi_costs"]:
        raise InputError(f"{chip.path}: missing field 'microapi_costs.{api}'")
    return price_of(chip["microapi_costs"], api, register_dtype(register, dtype))


def _price_list(chip: Chip, dtype: DType) -> list[int]:
    prices = [instruction_price(chip, counter, dtype) for counter in Counts._fields]
    return [*(p.latency for p in prices), *(p.throughput for p in prices)]


def _element_bytes(chip: Chip, dtype: DType) -> int:
    return dtype.bits // 8 if dtype.name in SUPPORTED else 0


def _constants(chip: Chip) -> dict[str, Any]:
    used = {instruction.api.lower() for instruction in INSTRUCTIONS.values()}
    costs = {api: prices for api, prices in chip["microapi_costs"].items() if api in used}
    return {"vf_head_cycles": chip["vf_head_cycles"], "microapi_costs": costs}


def _counter(name: str) -> Output:
    api, register, mode = INSTRUCTIONS[name]
    return Output(name, INTEGER, "instructions", f"{api}, {register} register: {mode}")


BROADCAST = Model(
    name="broadcast",
    version=1,
    summary="Ascend 950 Broadcast: the code path taken, its MicroAPI counts and its cycles",
    chip="ascend950",
    chip_fields=VECTOR_CORE_FIELDS,
    inputs=[
        Input("dtype", ElementType(), doc="element type"),
        Input("src", SHAPE, "elements", "source shape, outermost axis first"),
        Input("dst", SHAPE, "elements", "destination shape"),
        Input(
            "const_rank",
            INTEGER,
            doc="the rank if known at compile time (the default), else -1",
            default=ABSENT,
        ),
        Input("scalar", BOOLEAN, doc="the source is a scalar (default false)", default=False),
    ],
    parameters=[
        Parameter("vf_head_cycles", INTEGER, "cycles", "start of a vector function"),
        Parameter("element_bytes", INTEGER, "bytes", lookup=_element_bytes, overridable=False),
        Parameter("prices", INTEGER, "cycles", lookup=_price_list, overridable=False),
    ],
    outputs=[
        Output("branch", Choice(BRANCHES), doc="the leaf taken"),
        Output("helper_calls", INTEGER, "calls", "runs of the leaf; the counters include them"),
        *map(_counter, Counts._fields),
        Output("cycles", INTEGER, "cycles", "predicted: head + largest latency + issue cycles"),
    ],
    objective="cycles",
    statuses=STATUSES,
    formula=broadcast,
    constants=_constants,
)
