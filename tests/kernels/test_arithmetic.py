"""Every variant of `cdiv` and `align_up` agrees with exact fractions, plain and compiled."""

import math
from fractions import Fraction
from itertools import product

import numba
import pytest

from tilewright.kernels.arithmetic import MAX_SCREENED, align_up, align_up_pow2, cdiv, cdiv_shift

SIZES = (0, 1, 2, 15, 16, 17, 47, 48, 49, 2**31, MAX_SCREENED - 1, MAX_SCREENED)
POWERS_OF_TWO = (1, 2, 16, 2**20)
UNITS = (*POWERS_OF_TWO, 3, 24, 1000, 2**20 + 1)


def round_up(x, unit):
    return cdiv(x, unit), cdiv_shift(x, unit), align_up(x, unit)


@pytest.mark.parametrize(
    ("function", "number_type"),
    [(round_up, int), (numba.njit(round_up), int), (numba.njit(round_up), float)],
    ids=["plain", "compiled", "compiled for floats"],
)
def test_rounding_up_is_exact(function, number_type):
    for x, unit in product(SIZES, UNITS):
        units = math.ceil(Fraction(x, unit))
        assert function(number_type(x), unit) == (units, units, units * unit)


def test_a_mask_rounds_up_to_a_power_of_two():
    for x, unit in product(SIZES, POWERS_OF_TWO):
        assert align_up_pow2(x, unit) == math.ceil(Fraction(x, unit)) * unit
