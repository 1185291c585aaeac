"""The pieces of Markdown that the generated tables are made of."""

import re


def escaped(text):
    """Return text on one line, with Markdown's special characters escaped outside code spans."""
    pieces = " ".join(str(text).split()).split("`")
    pieces[::2] = [re.sub(r"[*<]", r"\\\g<0>", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def table(header, rows):
    lines = []
    for row in (header, *rows):
        cells = [escaped(cell).replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines)


def code_list(names):
    return ", ".join(f"`{name}`" for name in names)


def code_block(text):
    return f"```text\n{text.rstrip()}\n```"


def paragraphs(*texts):
    return "\n\n".join(texts)
