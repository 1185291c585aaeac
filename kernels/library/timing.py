"""The time of a library kernel: its fixed costs, and then its SMs' work overlapped with DRAM."""

import math
from typing import NamedTuple

from tilewright.kernels.arithmetic import RATE_RULE, is_rate
from tilewright.kernels.gpu.hardware import MAX_PARAMETER
from tilewright.kernels.gpu.timing import overlap
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable

BOTTLENECKS = ("compute", "dram", "overhead")
COMPUTE, DRAM, OVERHEAD = range(len(BOTTLENECKS))

FEATURES = ("waves", "wave_balance", "dram_bytes", "dram_ratio", "formula_us")
"""The outputs that the learned correction may test. Each model adds some columns of its own."""

MIN_TILE_ROWS = 64
"""The rows of one wgmma instruction."""
MAX_TILE_ROWS = 128


class LibraryRates(NamedTuple):
    """The real-valued constants that every library model has."""

    frequency_ghz: float
    wgmma_rate: float
    """The data sheet's 16-bit multiply-adds per cycle of one SM."""
    dram_gb_per_s: float
    """The data sheet's DRAM bandwidth."""
    tensor_rate: float
    """The 16-bit multiply-adds per cycle that the kernel reaches on one SM."""
    reached_dram_gb_per_s: float
    launch_us: float


class LibraryGpu(NamedTuple):
    """The hardware, for one element type."""

    element_bytes: int
    """The size of an element, or 0 if the dtype is not supported."""
    sms: int
    rates: LibraryRates


class LibraryWork(NamedTuple):
    """An estimate of what one call does."""

    tiles: float
    sm_cycles: float
    """The cycles of the busiest SM."""
    multiply_adds: float
    """The multiply-adds that fall neither on padding nor under a mask."""
    dram_bytes: float
    least_dram_bytes: float
    """The traffic whose time at the data sheet's bandwidth no correction can undercut."""
    other_us: float
    """The time of the call's smaller kernels, which run before or after the main one."""


class FormulaTerms(NamedTuple):
    """The outputs that every library model has before its correction."""

    waves: float
    wave_balance: float
    dram_bytes: float
    dram_ratio: float
    sm_us: float
    dram_us: float
    overhead_us: float
    formula_us: float
    bottleneck: int
    """An index into BOTTLENECKS."""


class LibraryCost(NamedTuple):
    """The outputs that every library model has."""

    terms: FormulaTerms
    correction: float
    time_us: float


NO_TERMS = FormulaTerms._make(kind(0) for kind in FormulaTerms.__annotations__.values())
NO_COST = LibraryCost(terms=NO_TERMS, correction=0.0, time_us=0.0)

STATUSES = StatusTable()
"""The statuses that every library model starts with."""
BAD_DTYPE = STATUSES.add("dtype", "must be int8, or a float type of 8 or 16 bits")
BAD_SMS = STATUSES.add("sms", "must be from 1 to 2^30")
BAD_RATE = tuple(STATUSES.add(name, RATE_RULE) for name in LibraryRates._fields)


@formula
def check_rates(rates: tuple[float, ...], statuses: tuple[int, ...]) -> int:
    """Return the status that goes with the first invalid rate, or OK."""
    for i in range(len(rates)):
        if not is_rate(rates[i]):
            return statuses[i]
    return OK


@formula
def check_hardware(gpu: LibraryGpu, constants: tuple[float, ...], statuses: tuple[int, ...]) -> int:
    """Return the status of the first invalid value of the GPU or of a model's constants, or OK."""
    if gpu.element_bytes < 1:
        return BAD_DTYPE
    if not 1 <= gpu.sms <= MAX_PARAMETER:
        return BAD_SMS
    status = check_rates(gpu.rates, BAD_RATE)
    return check_rates(constants, statuses) if status == OK else status


@formula
def ceiling(x: float) -> float:
    """Round up to a whole number that stays a float, so that a large count cannot overflow."""
    return float(math.ceil(x)) if x < 2.0**52 else x


@formula
def tile_rows(rows: float, least: int) -> int:
    """Return the height of the tile for so many rows: a power of two from `least` to 128."""
    height = least
    while height < rows and height < MAX_TILE_ROWS:
        height *= 2
    return height


@formula
def formula_terms(gpu: LibraryGpu, work: LibraryWork) -> FormulaTerms:
    """Return the time of a call before its correction, and the terms that make it up."""
    rates = gpu.rates
    waves = work.tiles / gpu.sms
    sm_us = work.sm_cycles / rates.frequency_ghz / 1e3
    dram_us = work.dram_bytes / rates.reached_dram_gb_per_s / 1e3
    overhead_us = rates.launch_us + work.other_us

    bottleneck = DRAM if dram_us > sm_us else COMPUTE
    if overhead_us > max(sm_us, dram_us):
        bottleneck = OVERHEAD
    return FormulaTerms(
        waves=waves,
        wave_balance=waves / ceiling(waves),
        dram_bytes=work.dram_bytes,
        dram_ratio=dram_us / sm_us,
        sm_us=sm_us,
        dram_us=dram_us,
        overhead_us=overhead_us,
        formula_us=overhead_us + overlap(sm_us, dram_us),
        bottleneck=bottleneck,
    )


@formula
def term_features(terms: FormulaTerms) -> tuple[float, ...]:
    """Return the values of FEATURES, in that order."""
    return (terms.waves, terms.wave_balance, terms.dram_bytes, terms.dram_ratio, terms.formula_us)


@formula
def corrected_cost(
    gpu: LibraryGpu, work: LibraryWork, terms: FormulaTerms, factor: float
) -> LibraryCost:
    """Apply a learned factor, but go no faster than the data sheet's peak rates allow."""
    rates = gpu.rates
    peak_cycles = work.multiply_adds * gpu.element_bytes / 2 / rates.wgmma_rate / gpu.sms
    tensor_us = peak_cycles / rates.frequency_ghz / 1e3
    dram_us = work.least_dram_bytes / rates.dram_gb_per_s / 1e3
    time_us = max(terms.formula_us * factor, tensor_us, dram_us)
    return LibraryCost(terms=terms, correction=time_us / terms.formula_us, time_us=time_us)
