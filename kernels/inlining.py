"""A numba pipeline for functions that are only ever inlined.

numba optimises every function that it meets and generates machine code for it, although only the
outermost loop runs. That takes a third of the time to compile a model. This pipeline stops at
unoptimised LLVM IR, which whoever calls the function then links in and optimises once.
"""

from typing import Any

from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager
from numba.core.datamodel import default_manager

from tilewright.kernels.jit import is_bundled


class _WithoutEnvironments:
    """numba's code generator, less the step that writes to a function's loaded machine code."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def set_env(self, name: str, environment: Any) -> None:
        """Only a function that uses Python objects has a need for its environment."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)


class UnoptimisedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Holds the IR of one function, and knows the libraries of those that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """There is no machine code, which numba's own libraries also report as 0."""
        self._ensure_finalized()
        return 0

    def _get_module_for_linking(self) -> Any:
        """The function and all that it calls, in one module."""
        self._ensure_finalized()
        module = self._own_module().clone()
        seen, pending = {self}, list(self._linking_libraries)
        while pending:
            library = pending.pop(0)
            if library in seen:
                continue
            seen.add(library)
            if isinstance(library, UnoptimisedLibrary):
                module.link_in(library._own_module(), preserve=True)
                pending += library._linking_libraries
            else:
                module.link_in(library._get_module_for_linking(), preserve=True)
        return module

    def _own_module(self) -> Any:
        return super()._get_module_for_linking()


def _pass_records_whole(kind: type) -> None:
    """numba passes a tuple field by field, and a model's problem has about sixty fields.

    Unpacking and repacking them at every call would be half of the IR. So tilewright's own records
    are passed as one value. No other type's calling convention changes.
    """
    usual = default_manager._handlers[kind]

    class Whole(usual):  # type: ignore[misc, valid-type]
        def get_argument_type(self) -> Any:
            return self.get_value_type()

        def as_argument(self, builder: Any, value: Any) -> Any:
            return value

        def from_argument(self, builder: Any, value: Any) -> Any:
            return value

    def model(manager: Any, record: Any) -> Any:
        return (Whole if is_bundled(record.instance_class) else usual)(manager, record)

    default_manager.register(kind, model)


_pass_records_whole(types.NamedTuple)
_pass_records_whole(types.NamedUniTuple)

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)
"""numba's other passes serve closures, array expressions and reference counts. Bundled formulas
have none of those."""


class InliningCompiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        state = self.state
        codegen = _WithoutEnvironments(state.targetctx.codegen())
        state.library = UnoptimisedLibrary(codegen, state.func_id.func_qualname)
        passes = PassManager("inlining")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]
