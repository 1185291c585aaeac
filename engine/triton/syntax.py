"""Parsing TTIR text into statements, without knowing the syntax of each operation.

The text is first cut into tokens, and each pair of brackets becomes one token that holds its
contents. A *statement* is an operation or a block's label. It runs until the next one starts, so
line breaks mean nothing.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.datasets.errors import InputError, quote

MAX_BYTES = 1 << 24
MAX_DEPTH = 100
REGION_MARK = "region"
"""The text of the token that takes a region's place among the tokens of its statement."""

_MAX_RESULTS = 10_000
_WORD_CHARACTER = r"(?:[\w$.]|-(?!>)|(?<=\d[eE])\+)"
_TOKEN = re.compile(
    r"\s+|//[^\n]*"  # white space or a comment
    r'|@?"(?:[^"\\\n]|\\.)*"'  # a string or a quoted symbol
    r"|->"
    rf"|[%^@#!]?{_WORD_CHARACTER}+(?:#\d+)?"  # a name, a keyword or a number
    r"|."
)
_OPERATION_NAME = re.compile(r'"?[a-z_]+\.[a-z_][\w.]*"?|module')
_ESCAPE = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|(.))")
_ESCAPED_CHARACTERS = {b"n": b"\n", b"t": b"\t"}
_TRITON_LIBRARY_FILE = re.compile(r"\b(standard|random|core)\.py")
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_OPS_WITH_BRACED_REGIONS = ("module", "tt.func", "scf.for", "scf.if", "scf.while")


class Token(NamedTuple):
    """A word, a punctuation mark, or an opening bracket with the tokens that it encloses."""

    text: str
    line: int
    inner: tuple["Token", ...] | None = None

    def __str__(self) -> str:
        if self.inner is None:
            return self.text
        return f"{self.text}{join_tokens(self.inner)}{_CLOSING_BRACKETS[self.text]}"


Tokens = tuple[Token, ...] | list[Token]


@dataclass
class Statement:
    """An operation or a block's label, with its tokens still to be decoded."""

    name: str
    """The operation's name, or the label with its `^`."""
    line: int
    results: list[str] = field(default_factory=list)
    """The names of the results. `%r:2` is expanded to `%r#0` and `%r#1`."""
    tokens: list[Token] = field(default_factory=list)
    """Everything after the name, except the regions and the location."""
    regions: list[list["Statement"]] = field(default_factory=list)
    source: str = ""
    """The `file:line:column` of the Python source, if the statement has a location."""

    @property
    def is_label(self) -> bool:
        return self.name[0] == "^"


def parse(text: str, file: str) -> list[Statement]:
    """Return the statements of the module, which in a valid text are its functions."""
    tokens, aliases = _extract_aliases(_tokenize(text, file))
    statements = []
    for statement in _TtirParser(file, aliases).parse_statements(tokens):
        if statement.name == "module" and statement.regions:
            statements += statement.regions[0]
        else:
            statements.append(statement)
    return statements


def join_tokens(tokens: Tokens) -> str:
    """Return the text of the tokens, with no white space between them."""
    return "".join(map(str, tokens))


def split_tokens(tokens: Tokens, *separators: str) -> list[list[Token]]:
    """Split the tokens at each separator that is outside brackets, as `str.split` would."""
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.text in separators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def text_at(tokens: Tokens, position: int) -> str:
    """Return the text of a token, or an empty string if the position is past the end."""
    return tokens[position].text if position < len(tokens) else ""


def unquote(text: str) -> str:
    """Return the contents of a string literal. Any other text is returned as it is."""
    if not text.startswith('"'):
        return text
    return _ESCAPE.sub(_unescape, text[1:-1].encode()).decode(errors="replace")


def _unescape(match: re.Match[bytes]) -> bytes:
    """Decode one escape. MLIR writes most bytes as a backslash and two hex digits."""
    hex_digits, character = match.groups()
    if hex_digits:
        return bytes.fromhex(hex_digits.decode())
    return _ESCAPED_CHARACTERS.get(character, character)


def _tokenize(text: str, file: str) -> list[Token]:
    """Return the outermost tokens of the text."""
    open_brackets: list[tuple[Token, list[Token]]] = []  # Each comes with the tokens before it.
    tokens: list[Token] = []
    line = 1
    for match in _TOKEN.finditer(text):
        word = match[0]
        if word[0].isspace() or word.startswith("//"):
            line += word.count("\n")
        elif word in _CLOSING_BRACKETS:
            if len(open_brackets) == MAX_DEPTH:
                raise InputError(
                    f"{file}:{line}: brackets are nested deeper than the limit of {MAX_DEPTH}"
                )
            open_brackets.append((Token(word, line), tokens))
            tokens = []
        elif word in _CLOSING_BRACKETS.values():
            if not open_brackets or _CLOSING_BRACKETS[open_brackets[-1][0].text] != word:
                raise InputError(f"{file}:{line}: this {word} has no matching opening bracket")
            bracket, outer_tokens = open_brackets.pop()
            outer_tokens.append(bracket._replace(inner=tuple(tokens)))
            tokens = outer_tokens
        else:
            tokens.append(Token(word, line))

    if open_brackets:
        bracket, _ = open_brackets[-1]
        raise InputError(f"{file}:{bracket.line}: this {bracket.text} is never closed")
    return tokens


def _extract_aliases(tokens: list[Token]) -> tuple[list[Token], dict[str, Token]]:
    """Return the tokens without the `#name = loc(...)` definitions, and each name's brackets."""
    remaining = []
    aliases = {}
    position = 0
    while position < len(tokens):
        token = tokens[position]
        is_definition = token.text[0] == "#" and text_at(tokens, position + 1) == "="
        if is_definition and position + 3 < len(tokens):
            aliases[token.text] = tokens[position + 3]
            position += 4
        else:
            remaining.append(token)
            position += 1
    return remaining, aliases


def _match_results(tokens: Tokens, position: int) -> tuple[list[str], int] | None:
    """Match `%a, %b:2 =`, or nothing at all. Return the names and the position after them."""
    names: list[str] = []
    while position + 2 < len(tokens) and tokens[position].text[0] == "%":
        name = tokens[position].text
        count_text = tokens[position + 2].text
        if tokens[position + 1].text == ":" and count_text.isdecimal():
            count = min(int(count_text[:9]), _MAX_RESULTS)
            names += [f"{name}#{i}" for i in range(count)]
            position += 3
        else:
            names.append(name)
            position += 1

        separator = text_at(tokens, position)
        position += 1
        if separator == "=":
            return names, position
        if separator != ",":
            return None
    return None if names else (names, position)


def _match_statement_start(tokens: Tokens, start: int) -> tuple[Statement, int] | None:
    """If a statement starts here, return it and the position of the token after its name."""
    first = tokens[start]
    if first.text[0] == "^":  # This is a label only if a colon follows it or its arguments.
        colon = start + 2 if text_at(tokens, start + 1) == "(" else start + 1
        if text_at(tokens, colon) != ":":
            return None
        return Statement(first.text, first.line), start + 1

    match = _match_results(tokens, start)
    if match is None:
        return None
    results, position = match
    name = text_at(tokens, position)
    if not _OPERATION_NAME.fullmatch(name):
        return None
    if name[0] == '"' and text_at(tokens, position + 1) != "(":
        return None  # In MLIR's generic form, the operands follow a quoted name in parentheses.
    return Statement(name.strip('"'), first.line, results), position + 1


class _TtirParser:
    """Groups tokens into statements, and resolves their source locations."""

    def __init__(self, file: str, aliases: dict[str, Token]) -> None:
        self._file = file
        self._aliases = aliases
        self._alias_sources: dict[str, str] = {}

    def parse_statements(self, tokens: Tokens) -> list[Statement]:
        statements: list[Statement] = []
        position = 0
        while position < len(tokens):
            token = tokens[position]
            if match := _match_statement_start(tokens, position):
                statement, position = match
                statements.append(statement)
            elif not statements:
                raise InputError(
                    f"{self._file}:{token.line}: expected an operation, not {quote(str(token))}"
                )
            elif token.text == "loc" and position + 1 < len(tokens):
                statements[-1].source = self._resolve_location(tokens[position + 1])
                position += 2
            else:
                self._add_token(statements[-1], token)
                position += 1
        return statements

    def _add_token(self, statement: Statement, token: Token) -> None:
        """Add a token to a statement, as regions if that is what its brackets hold."""
        inner = token.inner or ()
        if token.text == "{" and _expects_region(statement):
            statement.regions.append(self.parse_statements(inner))
            statement.tokens.append(Token(REGION_MARK, token.line))
        elif token.text == "(" and inner and inner[0].text == "{":  # The generic form: ({...}).
            for braces in inner:
                if braces.text == "{":
                    statement.regions.append(self.parse_statements(braces.inner or ()))
        else:
            statement.tokens.append(token)

    def _resolve_location(self, brackets: Token, depth: int = 0) -> str:
        """Return the innermost `file:line:column` of a location, preferring the user's own code."""
        tokens = brackets.inner or ()
        sources = []
        for i, token in enumerate(tokens):
            if token.text[0] == '"' and text_at(tokens, i + 1) == ":":
                sources.append(unquote(token.text) + join_tokens(tokens[i + 1 : i + 5]))
            elif token.inner and depth < MAX_DEPTH:
                sources.append(self._resolve_location(token, depth + 1))
            elif token.text in self._aliases and depth < MAX_DEPTH:
                sources.append(self._resolve_alias(token.text, depth + 1))

        sources = [source for source in sources if source]
        for source in sources:
            if not _TRITON_LIBRARY_FILE.search(source):
                return source
        return sources[0] if sources else ""

    def _resolve_alias(self, name: str, depth: int) -> str:
        if name not in self._alias_sources:
            self._alias_sources[name] = ""  # An alias that refers to itself ends here.
            self._alias_sources[name] = self._resolve_location(self._aliases[name], depth)
        return self._alias_sources[name]


def _expects_region(statement: Statement) -> bool:
    """Return whether braces that come next in the statement hold a region, and not attributes."""
    if statement.name not in _OPS_WITH_BRACED_REGIONS:
        return False
    previous = statement.tokens[-1].text if statement.tokens else ""
    if statement.regions:
        return previous in ("else", "do")
    return previous != "attributes"
