"""Finds the generated parts of a page, and brings them up to date.

A generated table lies between the lines `<!-- generated: NAME ARGUMENTS -->` and
`<!-- end generated -->`, where NAME is a key of `GENERATORS`. A transcript is a `console` block,
whose first line is a command and whose other lines are that command's output.
"""

import contextlib
import re
import shlex

from manual import declarations, interfaces, operations
from support import ROOT, printed

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GENERATORS = {
    "chip_constants": declarations.chip_constants,
    "commands": interfaces.commands,
    "dtype_spellings": declarations.dtype_spellings,
    "ir_functions": operations.ir_functions,
    "ir_operations": operations.ir_operations,
    "model_columns": declarations.model_columns,
    "model_list": declarations.model_list,
    "number_formats": declarations.number_formats,
    "pypto_constructs": operations.pypto_constructs,
    "pypto_functions": operations.pypto_functions,
    "pypto_operations": operations.pypto_operations,
    "python_api": interfaces.python_api,
    "sanitizer_codes": operations.sanitizer_codes,
    "triton_operations": operations.triton_operations,
}

_TABLE = re.compile(r"^<!-- generated: (.*?) -->\n.*?^<!-- end generated -->", re.M | re.S)
_TRANSCRIPT = re.compile(r"^```console\n\$ tilewright (.*?)\n.*?^```", re.M | re.S)


def with_current_tables(text):
    def current(match):
        name, *arguments = match[1].split()
        body = GENERATORS[name](*arguments)
        return f"<!-- generated: {match[1]} -->\n\n{body}\n\n<!-- end generated -->"

    return _TABLE.sub(current, text)


def with_current_transcripts(text):
    def current(match):
        with contextlib.chdir(ROOT):
            return f"```console\n$ tilewright {match[1]}\n{printed(*shlex.split(match[1]))}```"

    return _TRANSCRIPT.sub(current, text)
