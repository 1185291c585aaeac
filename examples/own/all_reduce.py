"""A plugin with one model: a ring all-reduce whose message is sent in chunks of a fixed size."""

from pathlib import Path
from typing import NamedTuple

from tilewright.models import (
    INTEGER,
    OK,
    REAL,
    ChipField,
    Input,
    Model,
    Output,
    Parameter,
    StatusTable,
    Steps,
    Tilings,
    doublings,
    formula,
)

STATUSES = StatusTable()
BAD_LINK = STATUSES.add("link", "the link needs a positive bandwidth, and a latency of at least 0")
BAD_SIZE = STATUSES.add("size", "must be from 1 to 2^40")
BAD_DEVICES = STATUSES.add("devices", "must be from 2 to 1,024")
BAD_CHUNK = STATUSES.add("chunk", "must be from 1 to 2^40")


class Cost(NamedTuple):
    status: int
    sends: int
    time_us: float


@formula
def all_reduce(
    size: int, devices: int, chunk: int, link_gb_per_s: float, link_latency_us: float
) -> Cost:
    if not (link_gb_per_s > 0 and link_latency_us >= 0):
        return Cost(status=BAD_LINK, sends=0, time_us=0.0)
    if not 1 <= size <= 2**40:
        return Cost(status=BAD_SIZE, sends=0, time_us=0.0)
    if not 2 <= devices <= 1024:
        return Cost(status=BAD_DEVICES, sends=0, time_us=0.0)
    if not 1 <= chunk <= 2**40:
        return Cost(status=BAD_CHUNK, sends=0, time_us=0.0)

    # Each of the 2 * (devices - 1) steps sends one device's share, in whole chunks.
    chunks = (size + devices * chunk - 1) // (devices * chunk)
    sends = 2 * (devices - 1) * chunks
    return Cost(
        status=OK, sends=sends, time_us=sends * (link_latency_us + chunk / link_gb_per_s / 1e3)
    )


@formula
def chunk_sizes() -> Steps:
    return doublings(4096, 1 << 24)


ALL_REDUCE = Model(
    name="all_reduce",
    version=1,
    summary="A ring all-reduce: its sends and its time",
    chip=str(Path(__file__).with_name("linked_npu.yaml")),
    chip_fields=[ChipField("link_gb_per_s", "10^9 bytes/s"), ChipField("link_latency_us", "us")],
    inputs=[
        Input("size", INTEGER, "bytes", "size of the tensor on each device"),
        Input("devices", INTEGER, "devices", "devices in the ring"),
        Input("chunk", INTEGER, "bytes", "size of one send"),
    ],
    parameters=[
        Parameter("link_gb_per_s", REAL, "GB/s", "bandwidth of one link", fit=(1, 1e4)),
        Parameter("link_latency_us", REAL, "us", "fixed cost of one send", fit=(0.01, 100)),
    ],
    outputs=[
        Output("sends", INTEGER, "sends", "sends of each device"),
        Output("time_us", REAL, "us", "predicted time"),
    ],
    objective="time_us",
    statuses=STATUSES,
    formula=all_reduce,
    tilings=Tilings(fields=["chunk"], axes={"chunk": chunk_sizes}),
)
