"""The names of the device routine's 57 code paths."""

import numpy as np

ENDINGS = (
    "e2b",
    "e2b_le_vl",
    "e2b_gt_vl",
    "gather",
    "gather_one",
    "gather_two",
    "gatherb_one",
    "gatherb_two",
    "le_vl_aligned",
    "le_vl_unaligned",
    "gt_vl_aligned",
    "gt_vl_aligned_vl",
    "gt_vl_aligned_block",
    "gt_vl_unaligned",
)
E2B, E2B_LE_VL, E2B_GT_VL, GATHER, GATHER_ONE, GATHER_TWO, GATHERB_ONE, GATHERB_TWO = range(8)
LE_VL_ALIGNED, LE_VL_UNALIGNED = range(8, 10)
GT_VL_ALIGNED, GT_VL_ALIGNED_VL, GT_VL_ALIGNED_BLOCK, GT_VL_UNALIGNED = range(10, 14)

# `last` families stretch the last axis and `nlast` ones keep it; the digit is the rank.
FAMILIES = {
    "last2": "e2b gather_one gather_two le_vl_unaligned gt_vl_aligned gt_vl_unaligned"
    " dyn_gt_vl_unaligned",
    "last3": "e2b_le_vl e2b_gt_vl gather le_vl_aligned le_vl_unaligned dyn_le_vl_unaligned"
    " gt_vl_aligned gt_vl_unaligned dyn_gt_vl_unaligned",
    "last4": "e2b gather le_vl_aligned le_vl_unaligned dyn_le_vl_unaligned gt_vl_aligned"
    " gt_vl_unaligned dyn_gt_vl_unaligned",
    "lastn": "dyn_le_vl_unaligned dyn_gt_vl_unaligned",
    "nlast2": "gatherb_one gatherb_two gather_one gather_two le_vl_unaligned gt_vl_aligned_vl"
    " gt_vl_aligned_block gt_vl_unaligned dyn_gt_vl_unaligned",
    "nlast3": "gather le_vl_unaligned gt_vl_aligned_vl gt_vl_aligned_block gt_vl_unaligned"
    " dyn_gt_vl_unaligned",
    "nlast4": "gather le_vl_aligned le_vl_unaligned dyn_le_vl_unaligned gt_vl_aligned_vl"
    " gt_vl_aligned_block gt_vl_unaligned dyn_gt_vl_unaligned",
    "nlastn": "dyn_gather dyn_le_vl_aligned dyn_le_vl_unaligned dyn_gt_vl_aligned_block"
    " dyn_gt_vl_unaligned",
}

SCALAR, COPY, DUPLICATE = range(3)
BRANCHES = (
    "scalar",  # a separate entry point, not one of the 57
    "copy",
    "duplicate",
    *(f"{family}_{ending}" for family, endings in FAMILIES.items() for ending in endings.split()),
    "nlast5_b64_gather",
)


def _branch(fixed: bool, family: str, ending: str) -> int:
    """A dynamic call takes the `dyn_` twin of a leaf where there is one. -1 if no leaf exists."""
    if fixed:
        names = ["nlast5_b64_gather" if family == "nlastn" else f"{family}_{ending}"]
    else:
        names = [f"{family}_dyn_{ending}", f"{family}_{ending}"]
    return next((BRANCHES.index(name) for name in names if name in BRANCHES), -1)


BRANCH_OF = np.array(
    [
        [[_branch(fixed, family, ending) for ending in ENDINGS] for family in FAMILIES]
        for fixed in (False, True)
    ],
    dtype=np.int64,
)
"""The index into BRANCHES, by whether the call is fixed, by family and by ending."""
