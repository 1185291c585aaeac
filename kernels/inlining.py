"""A faster numba pipeline for functions that are only ever inlined.

numba optimises every function that it meets and generates machine code for it, although only the
outermost loop is ever run. This pipeline stops at LLVM IR, and optimises the IR only on request.
"""

from typing import Any

from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager
from numba.core.datamodel import default_manager

from tilewright.kernels.jit import is_bundled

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
"""The passes that a bundled formula needs.

numba's other passes serve closures, array expressions and reference counts, which bundled formulas
do not use.
"""


class InliningCompiler(CompilerBase):  # type: ignore[misc]
    """The numba pipeline that compiles a function into an `InlinedLibrary`."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        codegen = _CodegenWithoutEnvironments(state.targetctx.codegen())
        state.library = InlinedLibrary(codegen, state.func_id.func_qualname)

        manager = PassManager("inlining")
        for compiler_pass in _PASSES:
            manager.add_pass(compiler_pass)
        manager.finalize()
        return [manager]


class _CodegenWithoutEnvironments:
    """numba's code generator, without the step that writes to a function's loaded machine code."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def set_env(self, name: str, environment: Any) -> None:
        """Do nothing, because only a function that uses Python objects needs its environment."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)


class InlinedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The IR of one function, with links to the libraries of the functions that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        """Set the data layout as numba does, but leave optimisation to `optimised_module`."""
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        """Keep a copy of the unoptimised IR, and generate no machine code."""
        self._finalized = True
        self._unoptimised = super()._get_module_for_linking().clone()
        self._shared_module = None

    def get_pointer_to_function(self, name: str) -> int:
        """Return 0, which is how numba's own libraries report that there is no machine code."""
        self._ensure_finalized()
        return 0

    def unoptimised_module(self) -> Any:
        """Return one module with the function and all that it calls, as numba lowered them."""
        module = self._unoptimised.clone()
        linked = {self}
        pending = list(self._linking_libraries)
        while pending:
            library = pending.pop(0)
            if library in linked:
                continue
            linked.add(library)
            if isinstance(library, InlinedLibrary):
                module.link_in(library._unoptimised, preserve=True)
                pending += library._linking_libraries
            else:
                module.link_in(library._get_module_for_linking(), preserve=True)
        return module

    def optimised_module(self) -> Any:
        """Return one module with the function and all that it calls, fully optimised.

        Each function is optimised before it is inlined, as numba would do. Optimising only once,
        after all inlining, is quicker but leaves loops up to 40% slower.
        """
        self._ensure_finalized()
        if self._shared_module is None:
            super()._optimize_functions(self._final_module)
            for library in dict.fromkeys(self._linking_libraries):
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
            self._optimize_final_module()
        return super()._get_module_for_linking()

    _get_module_for_linking = optimised_module


def _pass_records_whole(tuple_type: type) -> None:
    """Make numba pass tilewright's own named tuples to a function as one value.

    numba passes a tuple field by field, and a model's problem has about sixty fields. Unpacking
    and repacking them at every call would make up half of the IR. The calling convention of every
    other type stays as it is.
    """
    default_model = default_manager._handlers[tuple_type]

    class WholeRecordModel(default_model):  # type: ignore[misc, valid-type]
        """A data model whose form as an argument is the same as its form as a value."""

        def get_argument_type(self) -> Any:
            return self.get_value_type()

        def as_argument(self, builder: Any, value: Any) -> Any:
            return value

        def from_argument(self, builder: Any, value: Any) -> Any:
            return value

    def data_model(manager: Any, record_type: Any) -> Any:
        if is_bundled(record_type.instance_class):
            return WholeRecordModel(manager, record_type)
        return default_model(manager, record_type)

    default_manager.register(tuple_type, data_model)


_pass_records_whole(types.NamedTuple)
_pass_records_whole(types.NamedUniTuple)
