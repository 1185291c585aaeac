"""TTIR text as statements of tokens and bracketed groups. Line breaks mean nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.datasets.errors import InputError, quote

MAX_BYTES, MAX_DEPTH = 1 << 24, 100
_WORD = r"(?:[\w$.]|-(?!>)|(?<=\d[eE])\+)"
_TOKEN = re.compile(rf'\s+|//[^\n]*|@?"(?:[^"\\\n]|\\.)*"|->|[%^@#!]?{_WORD}+(?:#\d+)?|.')
_OPERATION = re.compile(r'"?[a-z_]+\.[a-z_][\w.]*"?|module')
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_BEFORE_REGION = ("module", "tt.func", "scf.for", "scf.if", "scf.while")


class Token(NamedTuple):
    """A word, or an opening bracket with what it holds."""

    text: str
    line: int
    inner: tuple["Token", ...] | None = None

    def __str__(self) -> str:
        return (
            self.text
            if self.inner is None
            else f"{self.text}{joined(self.inner)}{_CLOSERS[self.text]}"
        )


Tokens = tuple[Token, ...] | list[Token]


def joined(tokens: Tokens) -> str:
    return "".join(map(str, tokens))


def split(tokens: Tokens, *marks: str) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.text in marks:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def unquoted(text: str) -> str:
    """MLIR writes a byte as a backslash and two hex digits."""

    def byte(match: re.Match[bytes]) -> bytes:
        return (
            bytes.fromhex(match[1].decode())
            if match[1]
            else {b"n": b"\n", b"t": b"\t"}.get(match[2], match[2])
        )

    if not text.startswith('"'):
        return text
    return re.sub(rb"\\(?:([0-9A-Fa-f]{2})|(.))", byte, text[1:-1].encode()).decode(
        errors="replace"
    )


@dataclass
class Statement:
    name: str
    """An operation's, or a block's label."""
    line: int
    results: list[str] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    regions: list[list["Statement"]] = field(default_factory=list)
    source: str = ""


def _tree(text: str, file: str) -> list[Token]:
    stack: list[tuple[Token, list[Token]]] = []
    tokens: list[Token] = []
    line = 1
    for match in _TOKEN.finditer(text):
        word = match[0]
        if word[0].isspace() or word.startswith("//"):
            line += word.count("\n")
        elif word in _CLOSERS:
            if len(stack) == MAX_DEPTH:
                raise InputError(f"{file}:{line}: nested deeper than the limit of {MAX_DEPTH}")
            stack.append((Token(word, line), tokens))
            tokens = []
        elif word in _CLOSERS.values():
            if not stack or _CLOSERS[stack[-1][0].text] != word:
                raise InputError(f"{file}:{line}: this {word} closes nothing")
            opener, outer = stack.pop()
            outer.append(opener._replace(inner=tuple(tokens)))
            tokens = outer
        else:
            tokens.append(Token(word, line))
    if stack:
        raise InputError(f"{file}:{stack[-1][0].line}: this {stack[-1][0].text} is never closed")
    return tokens


class _TtirParser:
    def __init__(self, file: str) -> None:
        self._file = file
        self.aliases: dict[str, Token] = {}
        self._sources: dict[str, str] = {}

    def source(self, group: Token, depth: int = 0) -> str:
        """The innermost place in the user's own code: Triton's library is passed over."""
        tokens, found = group.inner or (), []
        for i, token in enumerate(tokens):
            if token.text[0] == '"' and [t.text for t in tokens[i + 1 : i + 2]] == [":"]:
                found.append(unquoted(token.text) + joined(tokens[i + 1 : i + 5]))
            elif token.inner and depth < MAX_DEPTH:
                found.append(self.source(token, depth + 1))
            elif token.text in self.aliases and depth < MAX_DEPTH:
                if token.text not in self._sources:
                    self._sources[token.text] = ""
                    self._sources[token.text] = self.source(self.aliases[token.text], depth + 1)
                found.append(self._sources[token.text])
        places = sorted(
            filter(None, found),
            key=lambda place: bool(re.search(r"\b(standard|random|core)\.py", place)),
        )
        return places[0] if places else ""

    def _head(self, tokens: Tokens, at: int) -> tuple[Statement, int] | None:
        """The statement that starts here, and where its own tokens do."""
        texts, first = [token.text for token in tokens[at : at + 3]], tokens[at]
        if first.text[0] == "^":
            is_label = ":" in texts[1:2] or texts[1:] == ["(", ":"]
            return (Statement(first.text, first.line), at + 1) if is_label else None
        end, results = at, []
        while end + 2 < len(tokens) and tokens[end].text[0] == "%":
            name, has_count = (
                tokens[end].text,
                tokens[end + 1].text == ":" and tokens[end + 2].text.isdecimal(),
            )
            count = min(int(tokens[end + 2].text[:9]), 10_000) if has_count else 0
            results += [f"{name}#{i}" for i in range(count)] if has_count else [name]
            end += 3 if has_count else 1
            mark, end = tokens[end].text if end < len(tokens) else "", end + 1
            if mark == "=":
                break
            if mark != ",":
                return None
        name = tokens[end].text if end < len(tokens) else ""
        is_generic = name[:1] == '"' and end + 1 < len(tokens) and tokens[end + 1].text == "("
        if (
            not _OPERATION.fullmatch(name)
            or (name[0] == '"' and not is_generic)
            or (results and tokens[end - 1].text != "=")
        ):
            return None
        return Statement(name.strip('"'), first.line, results), end + 1

    def statements(self, tokens: Tokens) -> list[Statement]:
        found: list[Statement] = []
        at = 0
        while at < len(tokens):
            if head := self._head(tokens, at):
                found.append(head[0])
                at = head[1]
            elif not found:
                raise InputError(
                    f"{self._file}:{tokens[at].line}: expected an operation, "
                    f"not {quote(str(tokens[at]))}"
                )
            elif tokens[at].text == "loc" and at + 1 < len(tokens):
                found[-1].source = self.source(tokens[at + 1])
                at += 2
            else:
                self._take(found[-1], tokens[at])
                at += 1
        return found

    def _take(self, statement: Statement, token: Token) -> None:
        before, inner = statement.tokens[-1].text if statement.tokens else "", token.inner or ()
        is_first = not statement.regions and before != "attributes"
        if (
            token.text == "{"
            and statement.name in _BEFORE_REGION
            and (is_first or before in ("else", "do"))
        ):
            statement.regions.append(self.statements(inner))
            statement.tokens += [Token("region", token.line)]
        elif token.text == "(" and inner and inner[0].text == "{":
            statement.regions += [self.statements(t.inner or ()) for t in inner if t.text == "{"]
        else:
            statement.tokens.append(token)


def _without_aliases(tokens: list[Token], aliases: dict[str, Token]) -> Iterator[Token]:
    at = 0
    while at < len(tokens):
        texts = [token.text for token in tokens[at : at + 4]]
        if texts[0][0] == "#" and texts[1:2] == ["="] and len(texts) == 4:
            aliases[texts[0]] = tokens[at + 3]
            at += 4
        else:
            yield tokens[at]
            at += 1


def parse(text: str, file: str) -> list[Statement]:
    """The functions of the module."""
    reader = _TtirParser(file)
    statements = reader.statements(list(_without_aliases(_tree(text, file), reader.aliases)))
    return [
        each
        for top in statements
        for each in (top.regions[0] if top.name == "module" and top.regions else [top])
    ]
