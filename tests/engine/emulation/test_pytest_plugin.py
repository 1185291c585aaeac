"""Runs the tests of a small kernel library through `pytest --tilewright`."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from support import run, write
from tilewright.triton.sanitizer.findings import CODES

planted_faults = pytest.importorskip("planted_faults")

_LIBRARY_TESTS = """
import pytest
from planted_faults import FAULTS, set_one_flag_from_every_program

@pytest.mark.parametrize("operation", FAULTS)
def test_fault(operation):
    operation(is_faulty=True)

@pytest.mark.parametrize("operation", FAULTS)
def test_twin(operation):
    operation(is_faulty=False)

@pytest.mark.tilewright_ignore("race")
def test_marked():
    set_one_flag_from_every_program(is_faulty=True)
"""
_CONFTEST = """
import triton
assert triton.runtime.driver.active.get_current_target().arch == 90
"""


def run_pytest(*arguments, conftest=_CONFTEST, tests=_LIBRARY_TESTS):
    write("conftest.py", conftest)
    write("test_library.py", tests)
    library = str(Path(planted_faults.__file__).parent)
    return run(sys.executable, "-m", "pytest", *arguments, env={"PYTHONPATH": library})


def test_strict_fails_each_planted_fault_and_no_corrected_twin():
    done = run_pytest("--tilewright-strict", "--tilewright-config=all", "--junitxml=report.xml")
    cases = list(ElementTree.parse("report.xml").iter("testcase"))
    failures = {case.get("name"): case[0].get("message") for case in cases if len(case)}
    faults = planted_faults.FAULTS.items()
    due = {f"test_fault[{operation.__name__}]": code for operation, code in faults}
    assert (done.returncode, len(cases)) == (1, 2 * len(due) + 1)
    assert failures.keys() == due.keys()
    for name, code in due.items():
        assert f"[{code}] {planted_faults.__file__}:" in failures[name]


def test_findings_are_warnings_and_the_summary_adds_up_the_workers():
    selection = "next_row or repeated_index or each_config"
    flags = ["--tilewright", "--tilewright-ignore=collision", "--tilewright-save=cases"]
    done = run_pytest(*flags, "-k", selection, "-n", "2", "--dist=loadfile")
    assert done.returncode == 0, done.stdout
    assert "SanitizerWarning: [race]" in done.stdout
    assert "[collision]" not in done.stdout
    assert "6 launches of 3 kernels ran on the CPU, with 1 finding." in done.stdout
    assert "Autotuners have 1 more config that did not run." in done.stdout
    index = pl.read_parquet("cases/gw*/index.parquet")
    assert index["test"][0] == "test_library.py::test_fault[add_the_next_row]"
    assert index["kernel"].to_list() == [
        "_add_next_row",
        "_scatter",
        "_double",
        "_add_next_row",
        "_double",
    ]


def test_without_the_flag_nothing_is_imported_or_patched():
    tests = "import sys\ndef test_it():\n    assert not {'triton', 'numpy'} & set(sys.modules)\n"
    done = run_pytest("-p", "no:hypothesispytest", conftest="", tests=tests)
    assert done.returncode == 0, done.stdout
    assert "ran on the CPU" not in done.stdout


def test_a_bad_option_is_a_usage_error():
    done = run_pytest("--tilewright-ignore=rase")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "rase" in done.stderr
    assert "race" in done.stderr
    assert "Traceback" not in done.stderr


def test_every_code_has_a_planted_fault():
    assert set(planted_faults.FAULTS.values()) == set(CODES)
