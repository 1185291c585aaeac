"""A numba pipeline for functions that are only ever inlined.

numba optimises every function that it meets and generates machine code for it, although only the
outermost loop runs. This pipeline stops at LLVM IR, and optimises that only when asked to.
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


class InlinedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Holds the IR of one function, and knows the libraries of those that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True
        self._unoptimised = super()._get_module_for_linking().clone()
        self._shared_module = None

    def get_pointer_to_function(self, name: str) -> int:
        """There is no machine code, which numba's own libraries also report as 0."""
        self._ensure_finalized()
        return 0

    def unoptimised_module(self) -> Any:
        """The function and all that it calls, as numba lowered them."""
        module = self._unoptimised.clone()
        seen, pending = {self}, list(self._linking_libraries)
        while pending:
            library = pending.pop(0)
            if library in seen:
                continue
            seen.add(library)
            if isinstance(library, InlinedLibrary):
                module.link_in(library._unoptimised, preserve=True)
                pending += library._linking_libraries
            else:
                module.link_in(library._get_module_for_linking(), preserve=True)
        return module

    def optimised_module(self) -> Any:
        """The same, with each function optimised before it is inlined, as numba would do it.

        Optimising once, after all inlining, is quicker but leaves loops up to 40% slower.
        """
        self._ensure_finalized()
        if self._shared_module is None:
            super()._optimize_functions(self._final_module)
            for library in dict.fromkeys(self._linking_libraries):
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
            self._optimize_final_module()
        return super()._get_module_for_linking()

    _get_module_for_linking = optimised_module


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
        state.library = InlinedLibrary(codegen, state.func_id.func_qualname)
        passes = PassManager("inlining")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]
