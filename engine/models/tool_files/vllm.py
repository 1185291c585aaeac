"""Reads vLLM's files of tuned Triton configs.

Such a file is one JSON object that maps each M to a config. The rest of the problem is in its name,
as in `N=512,K=1024,device_name=NVIDIA_H200,dtype=fp8_w8a8,block_shape=[128,128].json`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from tilewright.core.literals import BadValue, parse_integer
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.text import DOS_END_OF_FILE, open_text
from tilewright.models.tool_files.gemm import (
    Features,
    Gemm,
    Operand,
    Skipped,
    Tiling,
    ToolFormat,
    dtype_name,
    read_row,
    words,
)
from tilewright.models.tool_files.text import TextFile
from tilewright.models.unmodelled import synonym_among

MAX_CHARACTERS = 1 << 22

_VERSION_KEY = "triton_version"
_FIRST_ENTRY = re.compile(rf'\s*\{{\s*(?:"{_VERSION_KEY}"\s*:\s*"[^"]*"\s*,\s*)?"\d+"\s*:\s*\{{')
_ENTRY = re.compile(r'"([^"\n]*)"\s*:\s*\{')
_NAME_FIELD = re.compile(r"([A-Za-z_]+)=(\[[^\]]*\]|[^,]*)")
_W8A8 = re.compile(r"(?P<dtype>fp8|int8)_w8a8(?:_(?P<scaling>\w+))?", re.IGNORECASE)
_KNOWN_NAME_FIELDS = ("n", "k", "device_name", "dtype", "out_dtype", "block_shape")


def _matches(file: TextFile) -> bool:
    """Recognise a file of configs. One for experts is refused at once, since it suits no model."""
    if not (_FIRST_ENTRY.match(file.start) and '"block_' in file.start):
        return False
    if "e" in _name_fields(file):
        raise InputError(
            f"{file.path}: these configs are for vLLM's fused MoE kernel, and the file lacks the "
            "hidden size and top_k. Give library_moe a table with tokens = M, experts = E, "
            "intermediate = N and those two; or, for one expert's first matmul, give gpu_matmul "
            "m = M * top_k / E, n = 2 * N and k = the hidden size"
        )
    return True


def _name_fields(file: TextFile) -> dict[str, str]:
    name = re.sub(r"(?i)\.json$", "", file.path.name)
    return {key.lower(): value.strip() for key, value in _NAME_FIELD.findall(name)}


def _read(file: TextFile) -> Iterator[Gemm | Skipped]:
    fields = _name_fields(file)
    _check_name(file, fields)
    with open_text(file.path, file.encoding) as stream:
        text = stream.read(MAX_CHARACTERS + 1).rstrip(DOS_END_OF_FILE)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{file.path}: over the limit of {MAX_CHARACTERS:,} characters")

    lines = _entry_lines(text)
    for m, config in _decode(file, text).items():
        if m != _VERSION_KEY:
            line = lines.get(m, 1)
            yield read_row(file, line, partial(_gemm, line, m, config, fields))


def _check_name(file: TextFile, fields: Mapping[str, str]) -> None:
    for key in ("n", "k"):
        if not re.fullmatch(r"[0-9]{1,18}", fields.get(key, "")):
            raise InputError(
                f"{file.path}: vLLM keeps {key.upper()} in the file's name, but this name has no "
                "such number; it must be like N=512,K=1024,dtype=fp8_w8a8.json"
            )
    for key, value in fields.items():
        if key not in _KNOWN_NAME_FIELDS:
            raise InputError(
                f"{file.path}: cannot tell how {quote(f'{key}={value}')} in the file's name "
                f"changes the problem; a name may have {', '.join(_KNOWN_NAME_FIELDS)}"
            )


def _entry_lines(text: str) -> dict[str, int]:
    """Return the line of each key whose value is an object."""
    lines = {}
    line = 1
    position = 0
    for entry in _ENTRY.finditer(text):
        line += text.count("\n", position, entry.start())
        position = entry.start()
        lines[entry[1]] = line
    return lines


def _decode(file: TextFile, text: str) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if key in entries:
                raise InputError(f"{file.path}: the key {quote(key)} is given twice")
            entries[key] = value
        return entries

    try:
        # Numbers stay text, so that they are read by the same rules as in any other table.
        return dict(
            json.loads(text, object_pairs_hook=without_repeats, parse_int=str, parse_float=str)
        )
    except json.JSONDecodeError as error:
        raise file.error(error.lineno, f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{file.path}: the JSON is nested too deeply") from None


def _gemm(line: int, m: str, config: object, fields: Mapping[str, str]) -> Gemm:
    if not isinstance(config, dict):
        raise BadValue(f"the config of {quote(m)} must be an object, not {quote(config)}")
    dtype = fields.get("dtype")
    out_dtype = dtype
    quant = None
    if w8a8 := _W8A8.fullmatch(dtype or ""):
        dtype = w8a8["dtype"]
        out_dtype = "bfloat16"  # These kernels write the 16-bit type of the model's activations.
        quant = w8a8["scaling"]
    if "block_shape" in fields:
        quant = f"block_shape={fields['block_shape'].replace(' ', '')}"
    out_dtype = fields.get("out_dtype", out_dtype)
    dtype = dtype_name(dtype) if dtype else None
    return Gemm(
        line=line,
        m=_integer("M", m),
        n=int(fields["n"]),
        k=int(fields["k"]),
        a=Operand(dtype, is_transposed=False),
        b=Operand(dtype, is_transposed=True),
        out_dtype=dtype_name(out_dtype) if out_dtype else None,
        features=Features(quant=quant),
        tiling=_tiling(config),
        device=fields.get("device_name"),
        remarks=() if dtype else ("the file's name gives no dtype",),
    )


def _tiling(config: Mapping[str, Any]) -> Tiling:
    numbers: dict[str, Any] = {}
    options = []
    for name, value in config.items():
        field = synonym_among(name, Tiling._fields)
        if field is None or field in ("kernel_options", *numbers):
            options.append(f"{name}={value}")
        else:
            numbers[field] = _integer(name, value)
    return Tiling(**numbers, kernel_options=words(*options))


def _integer(name: str, value: object) -> int:
    try:
        return parse_integer(str(value))
    except BadValue as error:
        raise BadValue(f"{name}: {error}") from None


VLLM = ToolFormat("a file of vLLM's tuned configs", _matches, _read, reads_file_name=True)
