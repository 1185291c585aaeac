"""Checks `best` against the plain method of costing every candidate and sorting."""

import dataclasses

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tilewright as tw
from oracles.attention import Attention
from oracles.matmul import BITS, OMITTED, Matmul
from support import ROOT, printed, recorded, refusal, swept, write
from tilewright import models
from tilewright.cost.search import cpu, finding
from tilewright.models import registry

HEAD = {"batch": 64, "q_len": 300, "kv_len": 700, "qk_dim": 64, "v_dim": 64}
HEAD |= {"dtype": "BF16", "out_bytes": 2}
GEMM = {"m": 300, "n": 200, "k": 100, "dtype": "BF16", "out_bytes": 2}
ORDER = {
    "attention": ["total_us", "sram_bytes", "tile_q", "tile_k"],
    "matmul": ["total_us", "cycles", "l1_used", *OMITTED],
}


def ranked(rows, model):
    """Return the legal rows from the best. `full_load` sorts in the order none, a, b."""
    loads = pl.Enum(["none", "a", "b"])
    keys = [pl.col(n).cast(str).cast(loads) if n == "full_load" else n for n in ORDER[model]]
    return rows.filter(status="ok").sort(keys, maintain_order=True)


def front(rows, model, footprint):
    """Return the Pareto front of time and `footprint`, from the fastest point."""
    kept = []
    least = float("inf")
    for row in ranked(rows, model).sort("total_us", footprint, maintain_order=True).to_dicts():
        if row[footprint] < least:
            kept.append(tuple(row[name] for name in ORDER[model]))
            least = row[footprint]
    return kept


def picks(rows, model):
    return rows.filter(status="ok").select(ORDER[model]).rows()


@pytest.fixture
def in_small_chunks(monkeypatch):
    """Cut a search of a few thousand candidates into many chunks, as a long one would be."""
    monkeypatch.setattr(cpu, "MAX_SEGMENT_CANDIDATES", 97)
    monkeypatch.setattr(cpu, "MIN_SEGMENT_CANDIDATES", 31)
    monkeypatch.setattr(finding, "FRONT_CAPACITIES", (2, 4096))


@pytest.mark.parametrize("path", recorded("attention_best.parquet", "attention/best_tiles.parquet"))
def test_recorded_picks_and_baselines(path):
    printed("best", "attention", "--cases", path, "--top", 1, "-o", "best.parquet")
    rows = pl.read_parquet("best.parquet")
    for name in ("tile_q", "tile_k", "total_us"):
        assert rows[name].to_list() == rows[f"best_{name}"].to_list()
        assert rows[f"baseline_{name}"].to_list() == rows[f"{name}_input"].to_list()
    assert rows["gain"].to_list() == (rows["total_us_input"] / rows["best_total_us"]).to_list()

    pl.read_parquet(path).with_row_index("id").write_parquet("problems.parquet")
    spec = {"model": "attention", "problems": "problems.parquet", "tilings": "legal"}
    counts = swept(spec).group_by("id", maintain_order=True).len()
    assert counts["len"].to_list() == rows["candidates"].to_list()


@st.composite
def heads(draw):
    sizes = {"q_len": 300, "kv_len": 900, "qk_dim": 200, "v_dim": 200}
    case = HEAD | {name: draw(st.integers(1, most)) for name, most in sizes.items()}
    options = {"kv_group": [None, 1, 4], "causal": [False, True], "cores": [16, 64]}
    options |= {"lanes": [16, 24], "cube_m": [16, 24], "dram_gb_per_s": [50.0, 8601.6]}
    options |= {"lmem_capacity_bytes": [2**22, 2**25, 2**40], "overlap": [0.0, 0.8, 1.0]}
    return case | {name: draw(st.sampled_from(values)) for name, values in options.items()}


@settings(max_examples=30)
@given(heads(), st.sampled_from([1, 3, 40]), st.integers(1, 3))
def test_attention_equals_sorting_every_tile(in_small_chunks, case, top, threads):
    oracle = Attention(**case)
    tiles = [{"tile_q": q, "tile_k": k} for q, k in oracle.candidates()]
    every = tw.evaluate("attention", [case | tile for tile in tiles])
    best = tw.best("attention", [case], top=top, threads=threads)
    assert picks(best, "attention") == picks(ranked(every, "attention").head(top), "attention")
    pareto = tw.best("attention", [case], pareto=True, threads=threads)
    assert picks(pareto, "attention") == front(every, "attention", "sram_bytes")

    costs = {(r["tile_q"], r["tile_k"]): r for r in every.to_dicts()}
    slower = {t: max(costs[t]["an_compute_ms"], costs[t]["an_dram_ms"]) for t in oracle.maximal()}
    baseline = min(slower, key=slower.get, default=(None, None))
    assert best.select("baseline_tile_q", "baseline_tile_k").row(0) == baseline


@settings(max_examples=40)
@given(heads(), st.data())
def test_the_screen_and_the_lower_bounds_keep_the_best_of_any_tiles(case, data):
    """Sizes go past what floats hold exactly, and tiles need not be aligned or in order."""
    sizes = st.one_of(st.integers(1, 3000), st.integers(1, 2**22), st.integers(2**40, 2**48))
    case |= {name: data.draw(sizes) for name in ("q_len", "kv_len")}
    case |= {
        "causal": data.draw(st.sampled_from([True, True, False])),
        "lmem_capacity_bytes": 2**62,
    }
    stepped = st.builds(
        lambda first, step: range(first, first + 70 * step, step), sizes, st.integers(1, 40)
    )
    axes = {"tile_q": data.draw(st.lists(sizes, min_size=1, max_size=30, unique=True))}
    axes["tile_k"] = data.draw(
        st.one_of(stepped, st.lists(sizes, min_size=1, max_size=70, unique=True))
    )
    every = tw.evaluate(
        "attention",
        [case | {"tile_q": q, "tile_k": k} for q in axes["tile_q"] for k in axes["tile_k"]],
    )
    spec = {
        "model": "attention",
        "axes": axes,
        "inputs": {n: v for n, v in case.items() if v is not None},
    }
    assert picks(tw.best(spec, top=2), "attention") == picks(
        ranked(every, "attention").head(2), "attention"
    )
    assert picks(tw.best(spec, pareto=True), "attention") == front(every, "attention", "sram_bytes")


@st.composite
def products(draw):
    case = {"m": draw(st.integers(1, 50)), "n": draw(st.integers(1, 70))}
    case |= {name: draw(st.booleans()) for name in ("trans_a", "trans_b", "b_nz", "bias")}
    options = {"k": [2, 48, 200, 900], "dtype": list(BITS), "batch": [1, 1, 3], "cores": [2, 3]}
    options |= {"out_bytes": [2, 4], "vec_ops": [0, 2], "dram_gb_per_s": [5.0, 1600.0]}
    options |= {"l1_bytes": [20_000, 2**19], "l0a_bytes": [2**12, 2**16], "load_head": [0, 500]}
    options |= {"l0c_bytes": [2**14, 2**18], "chip": ["ascend950", "ascend950", "ascend910b"]}
    return case | {name: draw(st.sampled_from(values)) for name, values in options.items()}


@settings(max_examples=25)
@given(products(), st.sampled_from([1, 5, 300]), st.integers(1, 2))
def test_matmul_equals_sorting_every_tiling(in_small_chunks, case, top, threads):
    tilings = pl.DataFrame(Matmul(**case).space())
    fixed = {name: value for name, value in OMITTED.items() if name not in tilings.columns}
    tilings = tilings.with_columns(**{n: pl.lit(v) for n, v in (case | fixed).items()})
    every = tw.evaluate("matmul", tilings.with_columns(core_m="base_m", core_n="base_n"))
    best = tw.best("matmul", [case], top=top, threads=threads)
    assert picks(best, "matmul") == picks(ranked(every, "matmul").head(top), "matmul")
    pareto = tw.best("matmul", [case], pareto=True, threads=threads)
    assert picks(pareto, "matmul") == front(every, "matmul", "l1_used")
    legal = swept({"model": "matmul", "inputs": case, "tilings": "legal"})
    assert sorted(picks(legal, "matmul")) == sorted(picks(every, "matmul"))


@pytest.mark.parametrize(
    "case",
    [
        {"m": 1000, "n": 4000, "k": 2000, "bias": True, "vec_ops": 2, "vec_inputs": 1},
        {"m": 100, "n": 1000, "k": 16000, "dtype": "MXFP8", "trans_b": True},
        {"m": 12544, "n": 32, "k": 27, "chip": "ascend910b", "dtype": "INT8"},
        {"m": 304, "n": 3152, "k": 112, "trans_a": True, "dtype": "FP32"},
    ],
)
def test_pruning_changes_nothing_at_real_sizes(case):
    legal = swept({"model": "matmul", "inputs": GEMM | case, "tilings": "legal"})
    best = tw.best("matmul", [GEMM | case], top=50)
    assert picks(best, "matmul") == picks(ranked(legal, "matmul").head(50), "matmul")


WHERE = st.sampled_from([[], ["q * k < 900"], ["q != 3", "k > 2"]])
VALUES = st.lists(st.integers(0, 70), min_size=1, max_size=9)


@settings(max_examples=20)
@given(VALUES, VALUES, WHERE, st.integers(1, 30))
def test_softmax_ties_go_to_the_earlier_candidate(in_small_chunks, q, k, where, top):
    write("problems.csv", "name,batch\nfew,2\nmany,9\n")
    axes = {"dtype": ["fp16", "bf16"], "q": q, "k": k, "frequency_ghz": [1.5, 2.0]}
    spec = {"model": "softmax", "problems": "problems.csv", "axes": axes, "where": where}
    every = swept(spec).filter(status="ok").sort("batch", "t_softmax_us", maintain_order=True)
    expected = every.filter(pl.int_range(pl.len()).over("batch") < top)
    best = tw.best(spec, top=top).filter(status="ok")
    assert best.select(expected.columns).rows() == expected.rows()


@settings(max_examples=10)
@given(st.integers(1, 60), st.integers(1, 300), st.integers(1, 20))
def test_broadcast_is_searched_over_shapes(rows, least, top):
    axes = {"dtype": ["int8", "float32"], "cols": range(least, least + 40), "const_rank": [2, -1]}
    inputs = {"src": [rows, 1], "dst": [rows, "cols"]}
    spec = {"model": "broadcast", "axes": axes, "inputs": inputs}
    expected = swept(spec).sort("cycles", maintain_order=True).head(top)
    assert tw.best(spec, top=top).select(expected.columns).rows() == expected.rows()


SPACES = {
    "unsorted lists": ({"tile_q": [96, 16, 0, 640, 48, 48], "tile_k": [4096, 33, 700, 1]}, {}, []),
    "ranges": ({"tile_q": range(1, 400, 7), "tile_k": range(900, 0, -13)}, {}, []),
    "expressions": ({"a": range(1, 20), "b": [1, 2, 3]}, {"tile_q": "16*a", "tile_k": "a*b*8"}, []),
    "conditions": ({"tile_q": range(16, 300, 16), "tile_k": [32, 64]}, {}, ["tile_q % tile_k"]),
}


@pytest.mark.parametrize("space", SPACES)
def test_a_specs_own_axes_are_searched_for_each_hardware(space):
    axes, inputs, where = SPACES[space]
    spec = {"model": "attention", "axes": axes | {"lanes": [8, 32]}, "inputs": HEAD | inputs}
    spec["where"] = [f"{condition} == 0" for condition in where]
    every = swept(spec)
    best = tw.best(spec, top=4)
    for lanes in (8, 32):
        expected = ranked(every.filter(lanes=lanes), "attention").head(4)
        assert best.filter(lanes=lanes).select(expected.columns).rows() == expected.rows()
    assert best["rank"].to_list() == [1, 2, 3, 4] * 2


@pytest.mark.parametrize(
    "part",
    [
        {"axes": {"base_m": [48, 16, 320], "l1_buffers": [1, 4]}},
        {"axes": {"times": [1, 2]}, "inputs": {"base_n": "times * 64", "core_n": "base_n * times"}},
        {"where": ["base_m * base_n <= 8192", "full_load == none"]},
    ],
)
def test_a_spec_can_narrow_the_default_space(part):
    spec = {"model": "matmul", **part, "inputs": GEMM | part.get("inputs", {})}
    legal = swept(spec | {"tilings": "legal"})
    assert picks(tw.best(spec, top=7), "matmul") == picks(ranked(legal, "matmul").head(7), "matmul")


@pytest.mark.parametrize(
    "fix", [{"base_m": 80}, {"full_load": "B", "k_l1": 96}, {"base_k": 112}, {"split_k": 1}]
)
def test_fixing_a_field_keeps_the_tilings_that_have_it(fix):
    legal = ranked(swept({"model": "matmul", "inputs": GEMM | fix, "tilings": "legal"}), "matmul")
    best = tw.best("matmul", [GEMM], top=100_000, fix=fix)
    assert picks(best, "matmul") == picks(legal, "matmul")
    assert best.select(list(fix)).unique().row(0) == tuple(
        value.lower() if isinstance(value, str) else value for value in fix.values()
    )
    # The baseline's base_k lies off the axis, so it is a candidate only where it agrees.
    assert Matmul(**GEMM).baseline()["base_k"] == 112
    assert (best["base_k"] == 112).any() == ("base_k" in fix or "split_k" in fix)
    assert len(set(picks(best, "matmul"))) == len(best)


def test_a_problem_that_nothing_fits_keeps_its_row():
    cases = [HEAD, HEAD | {"qk_dim": 20_000}, HEAD | {"q_len": 0}, HEAD]
    rows = tw.best("attention", cases, top=2)
    assert rows["rank"].to_list() == [1, 2, None, None, 1, 2]
    assert rows["status"].to_list() == ["ok", "ok", "sram", "q_len", "ok", "ok"]
    assert rows[2].select("tile_q", "tile_k", "total_us", "gain").row(0) == (None,) * 4
    oracle = Attention(**cases[1])
    assert f"{oracle.sram(16, 32) - oracle.budget:,} too many" in rows["rejections"][2]
    assert rows["rejections"][2].endswith(f"sram {len(oracle.candidates())}")


def test_rejections_are_counted_by_status():
    case = GEMM | {"m": 20, "n": 40, "cores": 2, "l1_bytes": 1000, "l0b_bytes": 4096}
    statuses = [Matmul(**case, **tiling).status() for tiling in Matmul(**case).space()[:-1]]
    (row,) = tw.best("matmul", [case]).to_dicts()
    counts = ", ".join(f"{name} {statuses.count(name):,}" for name in ("split_k", "l0b", "l1"))
    assert (row["status"], row["rejections"].partition("Rejected: ")[2]) == ("l1", counts)
    assert tw.best("matmul", [GEMM | {"dtype": "fp8"}], chip="ascend910b")["status"][0] == "dtype"
    spec = {"model": "matmul", "inputs": GEMM, "where": ["base_m > 1000"]}
    assert tw.best(spec).select("rank", "status").rows() == [(None, "where")]


def test_other_columns_pass_through_and_no_cases_give_no_rows():
    cases = pl.DataFrame([HEAD | {"tile_q": "tall", "rank": 7, "note": "a"}])
    rows = tw.best("attention", cases, columns=["total_us"])
    assert rows.select("tile_q_input", "rank_input", "note", "rank").row(0) == ("tall", 7, "a", 1)
    assert rows.columns[-3:] == ["status", "total_us", "rejections"]
    assert tw.best("attention", cases.clear()).columns == tw.best("attention", cases).columns


@pytest.mark.parametrize("out", ["best", "best.parquet", "best.csv"])
def test_a_ranking_is_stored_like_a_sweep(out):
    rows = tw.best("attention", [HEAD, HEAD | {"batch": 0}], top=3, out=out)
    stored = pl.read_csv(out) if out.endswith("csv") else tw.scan(out).collect()
    assert stored.rows() == rows.rows()
    assert "--overwrite" in refusal(tw.best, "attention", [HEAD], out=out)
    assert len(tw.best("attention", [HEAD], out=out, overwrite=True)) == 1


def test_the_examples_do_not_depend_on_the_threads():
    for model in ORDER:
        cases = ROOT / f"examples/llm_{model}.csv"
        one, three = (tw.best(model, cases, top=5, threads=n) for n in (1, 3))
        assert_frame_equal(one, three)
        assert one.filter(rank=1)["gain"].is_between(1, 1.2).all()
    assert tw.best(ROOT / "examples/hardware.yaml").select("lanes", "lmem_mib").n_unique() == 20


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"top": 0}, "top must be from 1 to 1,000,000, not 0"),
        ({"device": "tpu"}, "cpu or cuda"),
        ({"fix": {"tile_qq": 16}}, "did you mean 'tile_q'"),
        ({"fix": {"tile_q": "wide"}}, "--fix tile_q"),
        ({"cases": [{"batch": 1}]}, "no column 'q_len'"),
        ({"cases": [HEAD | {"q_len": 2**22, "kv_len": 2**22}] * 400}, "1e+13"),
        ({"model": "softmax"}, "no default tilings"),
        ({"cases": None}, "give it a table with --cases"),
    ],
)
def test_a_bad_argument_is_named(arguments, words):
    assert words in refusal(tw.best, **{"model": "attention", "cases": [HEAD]} | arguments)


@models.formula
def chunked(size, chunk, link_gb_per_s):
    if not 1 <= chunk <= 1000:
        return 1, 0.0, 0
    chunks = -(-size // chunk)
    return 0, chunks * (7 + chunk / link_gb_per_s), 2 * chunk


@models.formula
def chunks(size):
    return models.multiples(8, size)


CHUNKED = models.Model(
    name="chunked",
    version=1,
    summary="A copy in whole chunks",
    chip="link.yaml",
    chip_fields=[models.ChipField("link_gb_per_s", "GB/s")],
    inputs=[models.Input("size", models.INTEGER), models.Input("chunk", models.INTEGER)],
    parameters=[models.Parameter("link_gb_per_s", models.REAL)],
    outputs=[models.Output("time_ns", models.REAL, "ns"), models.Output("held", models.INTEGER)],
    objective="time_ns",
    statuses={"chunk": "not from 1 to 1,000"},
    formula=chunked,
)


@pytest.mark.parametrize("has_space", [False, True])
@settings(max_examples=10)
@given(size=st.integers(8, 5000), top=st.integers(1, 9))
def test_a_users_own_model(monkeypatch, has_space, size, top):
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    write("link.yaml", "validated: false\nlink_gb_per_s: 8\n")
    models.register(WITH_SPACE if has_space else CHUNKED)
    spec = {"model": "chunked", "inputs": {"size": size}}
    spec |= {} if has_space else {"axes": {"chunk": range(8, size + 1, 8)}}
    times = [(chunked(size, chunk, 8)[1], chunk) for chunk in range(8, min(size, 1000) + 1, 8)]
    assert tw.best(spec, top=top).select("time_ns", "chunk").rows() == sorted(times)[:top]
    assert "names no buffer" in refusal(tw.best, spec, pareto=True)


WITH_SPACE = dataclasses.replace(
    CHUNKED, tilings=models.Tilings(fields=["chunk"], axes={"chunk": chunks})
)
