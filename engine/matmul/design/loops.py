"""The loop of one branch, as pseudocode."""

from tilewright.matmul.design.branches import Branch


def pseudocode(branch: Branch) -> list[str]:
    assert branch.choice
    t, request = branch.choice.tiling, branch.choice.request
    rows, columns, split = t["base_m"], t["base_n"], t["split_k"]
    grid = [f"cdiv(m, {rows})", f"cdiv(n, {columns})", *[str(split)] * (split > 1)]
    grid += [str(request.batch)] * (request.batch > 1)
    lines = [f"load all of {t['full_load']} into L1"] * (t["full_load"] != "none")
    lines.append(f"for job in range(core, {' * '.join(grid)}, used_cores):")
    body = [
        f"{name} = min({side}, {axis} - {axis}0)" if axis in branch.tails else f"{name} = {side}"
        for name, axis, side in (("h", "m", rows), ("w", "n", columns))
    ]
    body.insert(0, f"m0, n0{', slice' * (split > 1)} = place of job")
    body += ["in a partial last round: cut h and w among the idle cores"] * t["tail_split"]
    body += _sum(branch)
    lines += _indented(body)
    if split > 1:
        ending = _indented([f"y = sum of the {split} slices, in order", *_steps(branch)])
        lines += ["wait for all cube cores", "for rows of this vector core, in stages:", *ending]
    return [*lines, "drain"]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _steps(branch: Branch) -> list[str]:
    assert branch.choice
    request = branch.choice.request
    steps = [f"y = {step.applied_to('y')}" for step in request.vector_steps]
    return [*steps, f"store y to out as {request.contract.out.format}"]


def _sum(branch: Branch) -> list[str]:
    assert branch.choice
    t, request = branch.choice.tiling, branch.choice.request
    is_split, blocks = t["split_k"] > 1, branch.choice.query.number("blocks")
    streamed = " and ".join(name for name in "ab" if name != t["full_load"])
    scales = f", and scales every {t['scale_steps']} loads" * bool(request.contract.a.mx)
    first = "bias" + " if slice == 0 else 0" * is_split if request.has_cube_bias else "0"
    step = [f"copy a step to L0A and L0B{', zero past the end of k' * ('k' in branch.tails)}"]
    load = [f"load {streamed} into L1{scales}", f"for k2 in this load, by {t['base_k']}:"]
    lines = [
        f"acc[h, w] = {first}",
        f"for k1 in {'this slice of k' if is_split else 'k'}, by {t['k_l1']}:",
        *_indented([*load, *_indented([*step, "acc += a @ b"])]),
    ]
    if not blocks.uses_vectors:
        return [*lines, f"write acc to out as {request.contract.out.format}"]
    lines.append(f"write acc to {'workspace' if blocks.parts else 'UB'}")
    if is_split:
        return lines
    return [
        *lines,
        "for half of the rows on each vector core, in stages:",
        *_indented(_steps(branch)),
    ]
