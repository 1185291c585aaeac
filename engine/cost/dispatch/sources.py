"""Writes the chosen kernels as C, Python, a list of `triton.Config`, or vLLM's JSON."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilewright.core.dtypes import parse_dtype
from tilewright.core.kinds import BOOLEAN, INTEGER, Choice, ElementType, Kind
from tilewright.core.text_layout import cell
from tilewright.cost.dispatch.problems import Tiling
from tilewright.cost.dispatch.tree import Node, Split
from tilewright.cost.symbolic.c_source import c_header, c_name, safe_in_comment
from tilewright.datasets.errors import InputError
from tilewright.kernels.gpu.matmul import BAND_TILE_ROWS

_INDENT = "    "
_MATMUL_NAMES = {"tile_m": "BLOCK_SIZE_M", "tile_n": "BLOCK_SIZE_N", "tile_k": "BLOCK_SIZE_K"}
TRITON_NAMES = {
    "gpu_matmul": {**_MATMUL_NAMES, "split_k": "SPLIT_K"},
    "gpu_attention": {"tile_q": "BLOCK_M", "tile_k": "BLOCK_N"},
}
"""What Triton's tutorials call the tiling fields of each model."""


class Variant(NamedTuple):
    """The tree for the problems that have these values of the inputs that are not sizes."""

    values: Mapping[str, Any]
    tree: Node


@dataclass(frozen=True, kw_only=True)
class Selector:
    """A function from a problem to its kernel."""

    name: str
    comment: Sequence[str]
    kinds: Mapping[str, Kind]
    size_names: Sequence[str]
    variants: Sequence[Variant]
    kernels: Sequence[Tiling]

    @property
    def other_names(self) -> list[str]:
        """The inputs that tell the variants apart."""
        return list(self.variants[0].values)

    @property
    def arguments(self) -> list[str]:
        return [c_name(name) for name in (*self.size_names, *self.other_names)]

    def tree_lines(
        self, node: Node, test: str, leaf: Callable[[int], str], end: str = ""
    ) -> Iterator[str]:
        """Yield a tree as early returns. `test` is a format with `size` and `threshold`."""
        if isinstance(node, Split):
            yield test.format(size=c_name(self.size_names[node.size]), threshold=node.threshold)
            yield from _indented(self.tree_lines(node.at_most, test, leaf, end))
            if end:
                yield end
            yield from self.tree_lines(node.above, test, leaf, end)
        else:
            yield leaf(node)


def _indented(lines: Iterable[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def python_source(selector: Selector) -> str:
    """Return a module with a function that returns a problem's tiling as a dict."""
    table = f"{selector.name.upper()}_KERNELS"
    arguments = ", ".join(selector.arguments)
    body: list[str] = []
    for variant in selector.variants:
        lines = selector.tree_lines(
            variant.tree, "if {size} <= {threshold}:", lambda kernel: f"return {table}[{kernel}]"
        )
        tests = [_python_test(selector, name, value) for name, value in variant.values.items()]
        body += [f"if {' and '.join(tests)}:", *_indented(lines)] if tests else lines
    if selector.other_names:
        body.append(f'raise ValueError("no problem had this {", ".join(selector.other_names)}")')
    lines_of_module = [
        *_python_comment(selector.comment),
        f"{table} = [",
        *_indented(f"{dict(kernel)!r}," for kernel in selector.kernels),
        "]\n\n",
        f"def {selector.name}({arguments}):",
        *_indented(body),
    ]
    return "\n".join(lines_of_module) + "\n"


def _python_test(selector: Selector, name: str, value: Any) -> str:
    if isinstance(selector.kinds[name], ElementType):
        dtype = parse_dtype(value)
        return f"{c_name(name)} in {(dtype.name, dtype.short)!r}"
    return f"{c_name(name)} == {value!r}"


def _python_comment(lines: Sequence[str]) -> list[str]:
    return [*(f"# {safe_in_comment(line)}" for line in lines), ""]


def c_source(selector: Selector) -> str:
    """Return a header with a function that returns a problem's kernel and tiling in a struct."""
    name = selector.name
    fields = list(selector.kernels[0])
    table = f"{name}_kernels"
    parameters = ", ".join(f"int64_t {each}" for each in selector.arguments)

    body = [" ".join(f"(void){c_name(size)};" for size in selector.size_names)]
    for variant in selector.variants:
        lines = selector.tree_lines(
            variant.tree, "if ({size} <= {threshold}) {{", lambda i: f"return {table}[{i}];", "}"
        )
        tests = [
            f"{c_name(key)} == {_c_value(selector, key, value)}"
            for key, value in variant.values.items()
        ]
        body += [f"if ({' && '.join(tests)}) {{", *_indented(lines), "}"] if tests else lines
    if selector.other_names:
        body.append(
            f"const {name}_t none = {{-1{', 0' * len(fields)}}};  /* No problem was like it. */"
        )
        body.append("return none;")

    rows = [
        ", ".join([str(number), *(_c_value(selector, *item) for item in kernel.items())])
        for number, kernel in enumerate(selector.kernels)
    ]
    definitions = [
        *_c_enums(selector, [*selector.other_names, *fields]),
        "typedef struct {",
        *_indented([f"int kernel;  /* The index in {table}. */"]),
        *_indented(f"int64_t {c_name(field)};" for field in fields),
        f"}} {name}_t;\n",
        f"static const {name}_t {table}[{len(rows)}] = {{",
        *_indented(f"{{{row}}}," for row in rows),
        "};\n",
        f"static inline {name}_t {name}({parameters or 'void'})",
        "{",
        *_indented(body),
        "}",
    ]
    return c_header(name, selector.comment, "\n".join(definitions))


def _c_value(selector: Selector, name: str, value: Any) -> str:
    kind = selector.kinds[name]
    if isinstance(kind, Choice):
        return re.sub(r"\W", "_", f"{selector.name}_{name}_{value}".upper(), flags=re.ASCII)
    if kind not in (INTEGER, BOOLEAN) or value is None:
        raise InputError(f"--emit c cannot test {name}={cell(value)}; use --emit python")
    return str(int(value))


def _c_enums(selector: Selector, names: Sequence[str]) -> Iterator[str]:
    """Yield an enum for each of these columns that holds labels, with the labels that are used."""
    rows = [*(variant.values for variant in selector.variants), *selector.kernels]
    for name in names:
        kind = selector.kinds[name]
        if isinstance(kind, Choice):
            used = {row[name] for row in rows if name in row}
            members = [
                f"{_c_value(selector, name, label)} = {code}"
                for code, label in enumerate(kind.labels)
                if label in used
            ]
            yield f"enum {{ {', '.join(members)} }};\n"


def _triton_arguments(model_name: str, kernel: Tiling) -> dict[str, int]:
    names = TRITON_NAMES[model_name]
    return {names[field]: value for field, value in kernel.items() if field in names}


def triton_source(
    name: str, comment: Sequence[str], model_name: str, kernels: Sequence[Tiling]
) -> str:
    """Return a module with a list for the `configs` of `triton.autotune`."""
    configs = [
        f"triton.Config({json.dumps(_triton_arguments(model_name, kernel))}, "
        f"num_warps={kernel['warps']}, num_stages={kernel['stages']}),"
        for kernel in kernels
    ]
    lines = [*_python_comment(comment), "import triton\n", f"{name} = [", *_indented(configs), "]"]
    return "\n".join(lines) + "\n"


def vllm_source(kernel_by_m: Mapping[int, Tiling]) -> str:
    """Return the JSON of a matmul's configs, from which vLLM takes the one with the nearest M."""
    configs = {
        str(m): {
            **_triton_arguments("gpu_matmul", kernel),
            "GROUP_SIZE_M": BAND_TILE_ROWS,
            "num_warps": kernel["warps"],
            "num_stages": kernel["stages"],
        }
        for m, kernel in kernel_by_m.items()
    }
    return json.dumps(configs, indent=4) + "\n"
