"""The manual's examples run, and what it quotes is what the product prints."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import tilewright as tw
import triton_support
from support import ROOT, printed, write
from tilewright.models import registry

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def after_make_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name, least in (("broadcast", 4_000_000), ("softmax", 1_000_000)):
        assert tw.sweep(folder / f"examples/{name}.yaml", folder / "out" / name).rows > least
    return folder


def run_command(line):
    words = shlex.split(line, comments=True)
    if words[:1] == ["tilewright"]:
        arguments, target = (words[1:-2], words[-1]) if ">" in words else (words[1:], None)
        text = printed(*arguments)
        assert text
        if target:
            Path(target).write_text(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, after_make_run, monkeypatch):
    monkeypatch.chdir(after_make_run)
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    text, names = page.read_text(), {}
    for language, kind, code in re.findall(r"```(\w+) ?(\w*)\n(.*?)```", text, re.DOTALL):
        if kind == "triton":
            pytest.importorskip("triton")
        if language == "python":  # from a file, since Triton and numba read a function's source
            names = runpy.run_path(write(f"example_{abs(hash(code))}.py", code), names)
        elif kind == "contract":
            assert tw.golden.load(write("page.yaml", code)).golden(seed=0).outputs
        elif language == "yaml":
            assert tw.sweep(write("page.yaml", code), dry_run=True).rows > 0
        elif language == "sh":
            for line in code.splitlines():
                run_command(line)
    for link in re.findall(r"\]\(([\w/.]+\.md)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize("model", ["attention", "broadcast", "matmul", "softmax"])
def test_column_tables_are_current(model):
    assert printed("models", model) in (ROOT / f"docs/{model}.md").read_text()


def test_the_triton_table_is_current():
    assert (ROOT / "docs/triton.md").read_text().endswith(triton_support.table())


def test_explanations_are_quoted_as_printed():
    text = (ROOT / "docs/explain.md").read_text()
    quoted = re.findall(r"```console\n\$ tilewright (.*?)\n(.*?)```", text, re.DOTALL)
    assert len(quoted) == 3
    for command, output in quoted:
        assert printed(*shlex.split(command)) == output


def test_the_readme_quotes_real_answers(after_make_run, capsys):
    runpy.run_path(str(ROOT / "examples/questions.py"))["main"](after_make_run / "out")
    quoted = PAGES[0].read_text().partition("...\n")[2].partition("```")[0]
    assert quoted.count("\n") > 3
    assert quoted in capsys.readouterr().out


def test_the_example_sample():
    assert tw.sweep(ROOT / "examples/sample.yaml", "out").statuses == {"ok": 200_000}
