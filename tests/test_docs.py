"""The manual's examples run, and what it quotes and names is really there.

docs/internals/development.md says how each kind of code block is treated.
"""

import re
import runpy
import shlex
import shutil
from typing import NamedTuple

import pytest

import tilewright as tw
from manual.pages import PAGES, with_current_tables, with_current_transcripts
from support import ROOT, printed, run, write
from tilewright.models import registry

CODE_BLOCK = re.compile(r"^```(\w+) ?(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SOURCE_PATH = re.compile(r"`((?:bench|datasets|docs|engine|examples|kernels|tests)/[\w/.-]*)`")
STALE = "the page is out of date; run `make docs`"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


class CodeBlock(NamedTuple):
    language: str
    kind: str
    """The word that follows the language on the opening fence, if there is one."""
    code: str


def read(page):
    return page.read_text(encoding="utf-8")


def code_blocks(page):
    return [CodeBlock(*groups) for groups in CODE_BLOCK.findall(read(page))]


@pytest.fixture(scope="module")
def after_make_run(tmp_path_factory):
    """A folder that holds the examples, and the datasets that `make run` writes."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name, least_rows in (("broadcast", 4_000_000), ("softmax", 1_000_000)):
        assert tw.sweep(folder / f"examples/{name}.yaml", folder / "out" / name).rows > least_rows
    return folder


def run_command(line):
    """Run a line of shell if it calls tilewright. It may redirect its output with `>`."""
    words = shlex.split(line, comments=True)
    if words[:1] != ["tilewright"]:
        return
    if ">" in words:
        write(words[-1], printed(*words[1:-2]))
    else:
        assert printed(*words[1:])


def assert_diff_applies(diff):
    header, *lines = diff.splitlines()
    original = "\n".join(line[1:] for line in lines if not line.startswith("+"))
    assert original in read(ROOT / header.removeprefix("--- "))


@each_page
def test_the_examples_run(page, after_make_run, monkeypatch, capsys):
    monkeypatch.chdir(after_make_run)
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    variables = {}
    output = ""
    for number, block in enumerate(code_blocks(page)):
        if block.kind == "triton":
            pytest.importorskip("triton")

        if block.language == "python":
            # The code runs from a file, because Triton and numba read a function's source.
            script = write(f"{page.parent.name}_{page.stem}_{number}.py", block.code)
            variables = runpy.run_path(script, variables)
            output = capsys.readouterr().out
        elif block.kind == "output":
            for line in block.code.splitlines():
                assert line == "..." or line in output.splitlines(), output
        elif block.kind == "contract":
            assert tw.golden.load(write("page.yaml", block.code)).golden(seed=0).outputs
        elif block.language == "yaml":
            assert tw.sweep(write("page.yaml", block.code), dry_run=True).rows > 0
        elif block.language == "sh":
            for line in block.code.splitlines():
                run_command(line)
        elif block.language == "c" and shutil.which("cc"):
            built = run("cc", "-Wall", "-Werror", write("page.c", block.code), "-o", "page")
            assert built.returncode == 0, built.stderr
            assert run("./page").returncode == 0
        elif block.language == "diff":
            assert_diff_applies(block.code)


@each_page
def test_the_generated_parts_are_current(page):
    text = read(page)
    assert with_current_tables(text) == text, STALE
    assert with_current_transcripts(text) == text, STALE


def anchors(page):
    """Return the anchor that GitHub gives to each heading of a page."""
    headings = re.findall(r"^#+ (.*)", CODE_BLOCK.sub("", read(page)), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_and_paths_lead_somewhere(page):
    prose = CODE_BLOCK.sub("", read(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors(target)
    for path in SOURCE_PATH.findall(prose):
        assert (ROOT / path).exists()


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {index.parent / path for path in re.findall(r"\]\(([\w/-]+\.md)", read(index))}
    assert linked == set(PAGES) - {ROOT / "README.md", index}


def test_every_model_has_its_columns_in_the_manual():
    text = "".join(map(read, PAGES))
    for model in registry.all_models():
        if model.is_bundled:
            assert f"\n<!-- generated: model_columns {model.name} -->" in text


def test_the_readme_quotes_a_real_answer(after_make_run, capsys):
    runpy.run_path(str(ROOT / "examples/questions.py"))["main"](after_make_run / "out")
    (quoted,) = (block for block in code_blocks(ROOT / "README.md") if block.kind == "questions")
    assert quoted.code in capsys.readouterr().out


def test_the_example_sample():
    assert tw.sweep(ROOT / "examples/sample.yaml", "out").statuses == {"ok": 200_000}
