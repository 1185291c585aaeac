"""The names of the device routine's 57 leaves, which are the values of the `branch` column.

Most names have the form `<family>_<variant>`, such as `last3_le_vl_aligned`.

The *family* starts with `last` if the last axis is stretched, and with `nlast` if it is kept. It
ends with the rank of the normalised shape, or with `n` for a rank above 4.

The *variant* says how the data is moved:

- `e2b` loads eight elements at once, and spreads each of them over one block.
- `gather` fills a register with several short rows by index, and `gatherb` does so by whole blocks.
  `_one` is for a destination that is smaller than a register, and `_two` for any other.
- `le_vl` is for rows of at most one register (the vector length, VL), and `gt_vl` for longer rows.
  `aligned` and `unaligned` name the store instruction. After `aligned`, `_vl` is for rows of whole
  registers, and `_block` for rows of whole blocks.

A variant with the prefix `dyn_` is the one that the dynamic wrapper calls.
"""

import numpy as np

VARIANTS = (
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
(
    E2B,
    E2B_LE_VL,
    E2B_GT_VL,
    GATHER,
    GATHER_ONE,
    GATHER_TWO,
    GATHERB_ONE,
    GATHERB_TWO,
    LE_VL_ALIGNED,
    LE_VL_UNALIGNED,
    GT_VL_ALIGNED,
    GT_VL_ALIGNED_VL,
    GT_VL_ALIGNED_BLOCK,
    GT_VL_UNALIGNED,
) = range(len(VARIANTS))

FAMILIES = {
    "last2": (
        "e2b",
        "gather_one",
        "gather_two",
        "le_vl_unaligned",
        "gt_vl_aligned",
        "gt_vl_unaligned",
        "dyn_gt_vl_unaligned",
    ),
    "last3": (
        "e2b_le_vl",
        "e2b_gt_vl",
        "gather",
        "le_vl_aligned",
        "le_vl_unaligned",
        "dyn_le_vl_unaligned",
        "gt_vl_aligned",
        "gt_vl_unaligned",
        "dyn_gt_vl_unaligned",
    ),
    "last4": (
        "e2b",
        "gather",
        "le_vl_aligned",
        "le_vl_unaligned",
        "dyn_le_vl_unaligned",
        "gt_vl_aligned",
        "gt_vl_unaligned",
        "dyn_gt_vl_unaligned",
    ),
    "lastn": (
        "dyn_le_vl_unaligned",
        "dyn_gt_vl_unaligned",
    ),
    "nlast2": (
        "gatherb_one",
        "gatherb_two",
        "gather_one",
        "gather_two",
        "le_vl_unaligned",
        "gt_vl_aligned_vl",
        "gt_vl_aligned_block",
        "gt_vl_unaligned",
        "dyn_gt_vl_unaligned",
    ),
    "nlast3": (
        "gather",
        "le_vl_unaligned",
        "gt_vl_aligned_vl",
        "gt_vl_aligned_block",
        "gt_vl_unaligned",
        "dyn_gt_vl_unaligned",
    ),
    "nlast4": (
        "gather",
        "le_vl_aligned",
        "le_vl_unaligned",
        "dyn_le_vl_unaligned",
        "gt_vl_aligned_vl",
        "gt_vl_aligned_block",
        "gt_vl_unaligned",
        "dyn_gt_vl_unaligned",
    ),
    "nlastn": (
        "dyn_gather",
        "dyn_le_vl_aligned",
        "dyn_le_vl_unaligned",
        "dyn_gt_vl_aligned_block",
        "dyn_gt_vl_unaligned",
    ),
}
"""The variants that the device has in each family."""

LAST2 = list(FAMILIES).index("last2")
NLAST2 = list(FAMILIES).index("nlast2")

BRANCHES = (
    "scalar",  # This is a separate entry point of the device, and not one of the 57 leaves.
    "copy",
    "duplicate",
    *(f"{family}_{variant}" for family, variants in FAMILIES.items() for variant in variants),
    "nlast5_b64_gather",
)
SCALAR = BRANCHES.index("scalar")
COPY = BRANCHES.index("copy")
DUPLICATE = BRANCHES.index("duplicate")


def _branch_index(is_fixed: bool, family: str, variant: str) -> int:
    """Return the index in BRANCHES of the leaf that a call takes, or -1 if there is none."""
    dynamic_name = f"{family}_dyn_{variant}"
    if not is_fixed and dynamic_name in BRANCHES:
        return BRANCHES.index(dynamic_name)
    if is_fixed and family == "nlastn":
        # A fixed call exceeds rank 4 only when the halves of 64-bit elements add a fifth axis.
        return BRANCHES.index("nlast5_b64_gather")
    name = f"{family}_{variant}"
    return BRANCHES.index(name) if name in BRANCHES else -1


def _branch_table(is_fixed: bool) -> list[list[int]]:
    return [
        [_branch_index(is_fixed, family, variant) for variant in VARIANTS] for family in FAMILIES
    ]


BRANCH_TABLE = np.array([_branch_table(is_fixed=False), _branch_table(is_fixed=True)], np.int64)
"""The index in BRANCHES of each leaf, as `BRANCH_TABLE[is_fixed, family, variant]`."""
