"""Translating `tt.elementwise_inline_asm`: how tensors are passed to PTX assembly and back.

Each application of the assembly takes `pack` neighbouring elements of every operand, and gives as
many of every result. Elements narrower than 32 bits share a register. The registers are numbered
`$0`, `$1` and so on, first those of the results and then those of the operands.
"""

import re
from collections.abc import Sequence
from itertools import count

from tilewright.core.text_layout import plural
from tilewright.datasets.errors import quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Type, Value
from tilewright.kernels.arithmetic import cdiv
from tilewright.triton.checks import refuse_unsupported, require
from tilewright.triton.emitter import Emitter
from tilewright.triton.ptx import emit_instruction
from tilewright.triton.ptx_registers import PtxRegisters

_REGISTER_CONSTRAINTS = ("c", "h", "r", "f", "l", "d")
_REGISTER_BITS = 32
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ORDERING = re.compile(r"(griddepcontrol|membar|fence|nanosleep|prefetch)\b")
"""The instructions that only wait or order accesses, and so change no value."""
_LEADING_SCOPE_BRACES = re.compile(r"^[\s{}]+")


def emit_inline_asm(
    emit: Emitter,
    assembly: str,
    constraints: str,
    pack: int,
    operands: Sequence[Value],
    result_types: Sequence[Type],
) -> list[Value]:
    """Emit the assembly's instructions, and return its results. All tensors have one shape."""
    size = result_types[0].size
    message = f"packed_element is {pack}, but must divide the {plural(size, 'element')} evenly"
    require(pack > 0 and size % pack == 0, "shape", message)
    applications = size // pack

    output_count = sum(pack // _per_register(result, pack) for result in result_types)
    input_count = sum(cdiv(pack, _per_register(x.type, pack)) for x in operands)
    _check_constraints(constraints, output_count + input_count)

    registers = PtxRegisters(emit, (applications,))
    input_numbers = count(output_count)
    for x in operands:
        elements = emit.unstack(emit.reshape(x, (applications, pack)))
        per_register = _per_register(x.type, pack)
        for start in range(0, pack, per_register):
            packed = registers.pack(elements[start : start + per_register])
            registers.write(f"${next(input_numbers)}", packed)

    instructions = _split_instructions(assembly)
    computing = [text for text in instructions if not _ORDERING.match(text)]
    if len(computing) < len(instructions):
        emit.append("barrier", [])
    if not computing:  # Triton requires a result even of assembly that computes none.
        return [emit.constant(0, result) for result in result_types]
    for instruction in computing:
        emit_instruction(registers, instruction)

    results = []
    output_numbers = count()
    for result in result_types:
        per_register = _per_register(result, pack)
        elements = []
        for _ in range(pack // per_register):
            name = f"${next(output_numbers)}"
            require(name in registers.values, "unsupported", f"the output {name} is never written")
            elements += registers.unpack(registers.values[name], result.element, per_register)
        results.append(emit.reshape(emit.stack(elements), result.shape))
    return results


def _per_register(tensor: Type, pack: int) -> int:
    """Return how many elements of a pack share one register."""
    return min(max(_REGISTER_BITS // tensor.element.bits, 1), pack)


def _check_constraints(constraints: str, register_count: int) -> None:
    letters = [constraint.strip("=&+ ") for constraint in constraints.split(",")]
    for letter in letters:
        if letter not in _REGISTER_CONSTRAINTS:
            refuse_unsupported(f"the constraint {quote(letter)}")
    if len(letters) != register_count:
        registers = plural(register_count, "register")
        raise RuleViolation("shape", f"has {plural(len(letters), 'constraint')} for {registers}")


def _split_instructions(assembly: str) -> list[str]:
    """Return the instructions, without comments, declarations and the braces of scopes."""
    code = _COMMENT.sub("", assembly).replace("$$", "$")
    statements = [_LEADING_SCOPE_BRACES.sub("", text).strip() for text in code.split(";")]
    return [text for text in statements if text and not text.startswith(".reg")]
