"""Checks PyPTO's device tests and pypto-lib's models against their own torch references.

This runs upstream's Python with a stand-in for the `pypto` package, in which tilewright computes
every kernel. It executes the checkout's code, and it needs torch.

    export PYTHONPATH=bench:PYPTO:PYPTO/tests/st
    pytest -p pypto_upstream --noconftest --import-mode=importlib PYPTO/tests/st/runtime
    python bench/pypto_upstream.py PYPTO_LIB PYPTO_LIB/models/MODEL/KERNEL.py
"""

import importlib.machinery
import inspect
import runpy
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch

import tilewright as tw
from tilewright.pypto.names import pl_value
from tilewright.pypto.program import PyptoProgram

_DECORATORS = ("jit", "function", "program", "inline", "incore", "opaque", "host")
_DEFAULT_TOLERANCE = 1e-5


class Anything(ModuleType):
    """Any module, class or value of the `pypto` package."""

    __path__ = ()

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, Anything(f"{self.__name__}.{name}"))
        return getattr(self, name)

    def __call__(self, *args, **keywords):
        name = self.__name__.rpartition(".")[2]
        if name == "RunConfig":
            return SimpleNamespace(
                **{"rtol": _DEFAULT_TOLERANCE, "atol": _DEFAULT_TOLERANCE} | keywords
            )
        if name in _DECORATORS and args and not isinstance(args[0], Anything):
            return Kernel(args[0], sys._getframe(1))
        return self

    def __getitem__(self, key):
        return self

    __or__ = __ror__ = __mul__ = __getitem__


class Importer:
    """Makes every module below `pypto` an `Anything`."""

    def find_spec(self, name, path=None, target=None):
        return importlib.machinery.ModuleSpec(name, self) if name.split(".")[0] == "pypto" else None

    def create_module(self, spec):
        return Anything(spec.name)

    def exec_module(self, module):
        pass


def _as_setting(value):
    """Return a local variable of a kernel's factory as the tracer's value, or None."""
    if isinstance(value, Anything):
        return pl_value(value.__name__.removeprefix("pypto.").removeprefix("language."))
    if isinstance(value, list | tuple):
        items = tuple(map(_as_setting, value))
        return None if None in items else items
    return value if isinstance(value, int | float | str) else None


class Kernel:
    """A decorated function or class. Calling it with torch tensors writes its outputs."""

    def __init__(self, definition, frame):
        self.name = definition.__name__
        self.file = frame.f_code.co_filename
        self.line = frame.f_lineno
        is_in_factory = frame.f_code.co_flags & inspect.CO_OPTIMIZED
        settings = {name: _as_setting(x) for name, x in frame.f_locals.items()}
        self.settings = {n: x for n, x in settings.items() if is_in_factory and x is not None}
        self._cache = {}

    def load(self):
        program = tw.golden.load(self.file, entry=self.name)
        entries = [each for each in program._entries if each.node.lineno >= self.line]
        owner = entries[0].owner
        entries = [each for each in entries if each.owner is owner] if owner else entries[:1]
        program._entries = sorted(entries, key=lambda x: "orchestrat" in x.decorator_text)[-1:]
        program._settings |= self.settings
        return program

    def __call__(self, *args, config=None):
        program = self.load()
        outputs = program.run(list(args[: len(program.parameters)]))
        named = dict(zip(program.parameters, args, strict=False))
        extras = iter(args[len(program.parameters) :])
        for name, array in outputs.items():
            target = named[name] if name in named else next(extras, None)
            if target is not None:
                wide = array if array.dtype.kind in "iu" else array.astype(np.float32)
                target.copy_(torch.from_numpy(wide).reshape(target.shape))


def _initial(spec):
    dtype = spec.dtype.torch_dtype
    value = 0 if spec.init_value is None else spec.init_value
    if value in (torch.randn, torch.rand, torch.zeros, torch.ones) if callable(value) else False:
        return value(spec.shape).to(dtype)
    value = torch.as_tensor(value() if callable(value) else value).to(dtype)
    return (
        value.expand(spec.shape).clone()
        if value.numel() == 1
        else value.reshape(spec.shape).clone()
    )


def _run_case(case):
    specs = case.define_tensors()
    tensors = {spec.name: _initial(spec) for spec in specs}
    expected = {name: tensor.clone() for name, tensor in tensors.items()}
    case.compute_expected(expected, None)
    case.get_program()(*tensors.values())
    for name in (spec.name for spec in specs if spec.is_output):
        tolerances = {"rtol": case.config.rtol, "atol": case.config.atol}
        actual, wanted = (each[name].double() for each in (tensors, expected))
        is_compared = ~wanted.isnan()  # Upstream marks what is undefined with NaN.
        torch.testing.assert_close(actual[is_compared], wanted[is_compared], **tolerances)
    return SimpleNamespace(passed=True, error=None)


@pytest.fixture(scope="session")
def test_runner(test_config):
    return SimpleNamespace(run=_run_case, config=test_config)


@pytest.fixture(scope="session")
def test_config():
    return SimpleNamespace(platform="a2a3", codegen_only=False, rtol=1e-5, atol=1e-5)


def _run_model(fn=None, specs=(), golden_fn=None, rtol=1e-5, atol=1e-5, compare_fn=None, **others):
    """Stand in for pypto-lib's `run` and `run_jit`, and judge by its own rules."""
    import golden

    torch.manual_seed(0)
    scalars = {spec.name: spec for spec in specs if isinstance(spec, golden.ScalarSpec)}
    tensor_specs = [spec for spec in specs if spec.name not in scalars]
    values = {x.name: x.to_python() if x.name in scalars else x.create_tensor() for x in specs}
    expected = {name: x if name in scalars else x.clone() for name, x in values.items()}
    golden_fn(expected)
    (fn or others["program"])(*values.values())
    outputs = {spec.name: expected[spec.name] for spec in tensor_specs if spec.is_output}
    golden.runner._validate(tensor_specs, values, outputs, rtol, atol, compare_fn or {}, scalars)
    print("tilewright matches the reference")
    return golden.RunResult(passed=True)


sys.meta_path.insert(0, Importer())
# A factory's variables become settings, and most of them are not sizes.
PyptoProgram._reject_unknown_settings = lambda self, trace: None

if __name__ == "__main__":
    library, script = sys.argv[1:3]
    sys.argv = sys.argv[2:]
    sys.path[:0] = [str(Path(script).parent), library]
    harness = importlib.import_module("golden")
    harness.run = harness.run_jit = _run_model
    runpy.run_path(script, run_name="__main__")
