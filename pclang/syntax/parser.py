"""Running the LALR table over the tokens. After an error the parser resumes at the next statement."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

from pclang import limits
from pclang.diagnostics import Diagnostic, Mistake
from pclang.errors import CircuitError
from pclang.garbage import without_collection
from pclang.syntax import tree
from pclang.syntax.building import BUILDERS
from pclang.syntax.lexer import Token, Tokenizer
from pclang.syntax.literals import STATEMENT_KEYWORDS, unquote
from pclang.syntax.messages import unexpected
from pclang.syntax.source import Source
from pclang.syntax.table import END, PASS_THROUGH, ParseTable, load_table

_PUNCTUATION = (
    *"()[]{},:|=~.",
    "**",
    "if",
    "else",
    "for",
    "var",
    "let",
    "param",
    "circuit",
    "import",
    "assert",
)
_NAME_FOLLOWS = re.compile(r"[ \t]+(?!(?:if|else|for|in|and|or|not)\b)(?:[^\W\d]|`)")
# One entry of the parser's stack can stand for a level of the tree at every precedence.
_SHALLOW_STACK = limits.NESTING // 10
_DEEPEST_STACK = limits.NESTING * 10
_STATEMENT = sys.intern("statement")
SHORTCUTS_FROM = 10_000
"""A text of fewer characters gains less from the terminals LEAVES and TERM than compiling them costs."""
_LEAF_WORDS = re.compile(r"([A-Z][^(]*)\(([^ \[]+)\[?([^ \]]*)\]? \| ([^)]*)\)")


def parse(text: str, path: str = "<string>", offset: int = 0) -> tree.Module:
    """A file's statements. Those that do not parse become `Broken`, each with one diagnostic.

    `offset` is added to every place in them: see `Source`.
    """
    parser = _Parser(Source(text, path), takes_shortcuts=len(text) >= SHORTCUTS_FROM and not offset)
    position: int | None = parser.source.first
    if len(text) > limits.FILE_SIZE:
        message = f"the file has {len(text):,} characters; the limit is {limits.FILE_SIZE:,}"
        parser.diagnostics.append(parser.refusal(message, parser.source.first, parser.source.first))
        parser.statements.append(tree.Broken(0, len(text), frozenset()))
        position = None
    with without_collection():
        while position is not None and len(parser.diagnostics) < limits.DIAGNOSTICS:
            position = parser.statements_from(position)
    if offset:
        parser.source.base = offset
        for statement in parser.statements:
            _shift(statement, offset)
    return tree.Module(parser.source, parser.statements, parser.comments, parser.diagnostics)


def parse_expression(source: Source, goal: str = "expression") -> tree.Expr:
    """One expression, such as a query, or a `Group` of "conditions". Raises `CircuitError`."""
    try:
        expression: tree.Expr = _Parser(Source(source.text, source.path)).drive(goal, source.first)
    except _ParseError as error:
        raise CircuitError([error.diagnostic], source.text) from None
    _shift(expression, source.base)
    return expression


def _shift(top: tree.Syntax, offset: int) -> None:
    for node in tree.walk(top):
        node.start += offset
        node.end += offset


def _read_leaves(text: str, start: int, end: int) -> list[tree.PlainLeaf]:
    parse_leaf = partial(_parse_leaf, text)
    return [
        tree.PlainLeaf(found.start(), found.end(), found.groups(), parse_leaf)
        for found in _LEAF_WORDS.finditer(text, start, end)
    ]


def _parse_leaf(text: str, place: tree.Syntax) -> Any:
    call = _Parser(Source(text[place.start : place.end])).drive("expression", 0)
    _shift(call, place.start)
    return call


def tokens(text: str) -> Iterator[Token]:
    """The text's tokens, comments included, with each leaf spelt out. The last is the end of the text."""
    return _grammar().tokenizer.tokens(text, Source(text).first)


class _Gotos(dict[tuple[int, str, str], int]):
    """The state after a reduction, given the state under it, what it made and the next terminal.

    It skips the rules that only pass their value up, which are most of a ladder of precedences.
    """

    def __init__(self, table: ParseTable) -> None:
        self.table = table

    def __missing__(self, key: tuple[int, str, str]) -> int:
        under, made, terminal = key
        actions, rules = self.table.actions, self.table.rules
        state = actions[under][made]
        while (action := actions[state].get(terminal, 0)) < 0 and rules[~action][3] == PASS_THROUGH:
            state = actions[under][rules[~action][0]]
        self[key] = state
        return state


class _Grammar:
    """The parse table, with a builder for each rule and the tokenizers. It is loaded once."""

    def __init__(self) -> None:
        self.table = table = load_table()
        self.valueless = {table.words[word] for word in _PUNCTUATION}
        self.rules = [
            (sys.intern(made), size, valued, BUILDERS[builder]) for made, size, valued, builder in table.rules
        ]
        self.gotos = _Gotos(table)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.table)

    @cached_property
    def shortcut_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.table, _read_leaves)

    def accepts(self, states: list[int], terminal: str, final: int) -> bool:
        """Whether the terminal can come next. An LALR state alone lists some that cannot."""
        states = states.copy()
        while (action := self.table.actions[states[-1]].get(terminal)) is not None and action < 0:
            made, size, _, _ = self.rules[~action]
            del states[len(states) - size :]
            states.append(self.table.actions[states[-1]][made])
        return action is not None or (terminal == END and states[-1] == final)


_grammar = cache(_Grammar)


class _ParseError(Exception):
    """Parsing resumes at the first statement that starts at or after `position`."""

    def __init__(self, diagnostic: Diagnostic, position: int) -> None:
        self.diagnostic = diagnostic
        self.position = position


class _Parser:
    """One pass over one text, with the statements, comments and diagnostics that it has found so far."""

    def __init__(self, source: Source, takes_shortcuts: bool = False) -> None:
        self.source, self.takes_shortcuts = source, takes_shortcuts
        self.grammar = _grammar()
        self.statements: list[tree.Statement] = []
        self.comments: list[tree.Syntax] = []
        self.diagnostics: list[Diagnostic] = []
        self.parsed_to = 0

    def statements_from(self, position: int) -> int | None:
        """Parse up to the first error, and return where to resume after it."""
        try:
            self.drive("start", position)
        except _ParseError as error:
            if self.takes_shortcuts:  # They cannot stand everywhere, and a message needs the single tokens.
                self.takes_shortcuts = False
                self.comments = [comment for comment in self.comments if comment.start < self.parsed_to]
                return self.parsed_to
            self.diagnostics.append(error.diagnostic)
            return self._skip(error.position)
        return None

    def drive(self, goal: str, position: int) -> Any:
        """Parse to the end of the text."""
        grammar = self.grammar
        actions, rules, valueless = grammar.table.actions, grammar.rules, grammar.valueless
        gotos = grammar.gotos
        state, final = grammar.table.starts[goal], grammar.table.ends[goal]
        below: list[int] = []  # The states under the current one.
        starts: list[int] = []
        values: list[Any] = []
        self.parsed_to = last_end = position
        height = 0
        tokenizer = grammar.shortcut_tokenizer if self.takes_shortcuts else grammar.tokenizer
        for token in tokenizer.tokens(self.source.text, position):
            kind, value, start, end = token
            while (action := actions[state].get(kind)) is not None and action < 0:
                made, size, valued, build = rules[~action]
                if size != 1:
                    if size == 0:
                        return None  # A file with no statement.
                    del below[1 - size :], starts[1 - size :]
                try:
                    if valued == 1:
                        values[-1] = build(starts[-1], last_end, values[-1])
                    elif valued == 2:
                        last = values.pop()
                        values[-1] = build(starts[-1], last_end, values[-1], last)
                    elif valued == 3:
                        last, middle = values.pop(), values.pop()
                        values[-1] = build(starts[-1], last_end, values[-1], middle, last)
                    else:
                        parts = len(values) - valued
                        values[parts:] = [build(starts[-1], last_end, *values[parts:])]
                except Mistake as bad:
                    raise self._bad_literal(bad, starts[-1], last_end) from None
                if made is _STATEMENT:
                    self._accept(values[-1], height)
                    self.parsed_to, height = last_end, 0
                state = gotos[below[-1], made, kind]
            if action is not None:
                below.append(state)
                starts.append(start)
                if kind not in valueless:
                    values.append(value)
                state, last_end = action, end
                if len(below) > height and (height := len(below)) > _DEEPEST_STACK:
                    raise self._too_deep(start, end)
            elif kind == "COMMENT":
                self.comments.append(tree.Syntax(start, end))
            elif kind != END or state != final:
                raise self._unexpected(token, [*below, state], goal)
        if goal != "start":
            self._check_depth(values[0])
        return values[0]

    def _accept(self, statement: tree.Statement, height: int) -> None:
        if height > _SHALLOW_STACK:
            self._check_depth(statement)
        self.statements.append(statement)

    def _check_depth(self, top: tree.Syntax) -> None:
        level = [top]
        for _ in range(limits.NESTING):
            if not (level := [child for node in level for child in tree.children(node)]):
                return
        raise self._too_deep(level[0].start, level[0].end)

    def refusal(self, message: str, start: int, end: int, help: str | None = None) -> Diagnostic:
        span = self.source.span(tree.Syntax(start, end))
        return Diagnostic("limit-exceeded", message, self.source.path, span, help=help)

    def _too_deep(self, start: int, end: int) -> _ParseError:
        message = f"expressions are nested more than {limits.NESTING} deep"
        return _ParseError(self.refusal(message, start, end, "name the inner parts with `let`"), end)

    def _bad_literal(self, bad: Mistake, start: int, end: int) -> _ParseError:
        span = self.source.span(tree.Syntax(start, end))
        return _ParseError(Diagnostic(bad.rule, bad.message, self.source.path, span, help=bad.help), end)

    def _unexpected(self, token: Token, states: list[int], goal: str) -> _ParseError:
        if token[0] in ("LEAVES", "TERM"):
            token = next(self._tokens(token[2]))
        table = self.grammar.table
        terminals = table.words | {name: name for name in ("NAME", "NUMBER", "STRING", END)}
        accepted = {
            word for word, kind in terminals.items() if self.grammar.accepts(states, kind, table.ends[goal])
        }
        before = []
        for earlier in self._tokens(self.parsed_to):
            if earlier[2] >= token[2]:
                break
            before.append(earlier)
        resumes = self._starts_statement(token, before[-1] if before else None)
        diagnostic = unexpected(self.source, before, token, accepted, cut_short=resumes)
        return _ParseError(diagnostic, token[2] if resumes else token[3])

    def _tokens(self, position: int) -> Iterator[Token]:
        following = self.grammar.tokenizer.tokens(self.source.text, position)
        return (token for token in following if token[0] != "COMMENT")

    def _starts_statement(self, token: Token, previous: Token | None) -> bool:
        """A keyword in the middle of a line may be a mistaken name, as in `let param = 1`."""
        kind, word, start, end = token
        if kind == END:
            return True
        if previous is None or word not in STATEMENT_KEYWORDS:
            return False
        text = self.source.text
        return bool(re.search(r"[\r\n]", text[previous[3] : start]) or _NAME_FOLLOWS.match(text, end))

    def _skip(self, position: int) -> int:
        """Give up on the unfinished statement, through `position` and on to the next one."""
        skipped: list[Token] = []
        for token in self._tokens(self.parsed_to):
            if token[2] >= position and self._starts_statement(token, skipped[-1] if skipped else None):
                break
            skipped.append(token)
        names = set()
        for kind, word, _, _ in skipped:
            with suppress(Mistake):
                if kind in ("NAME", "QUOTED_NAME") or word in STATEMENT_KEYWORDS:
                    names.add(unquote(word) if kind == "QUOTED_NAME" else word)
            if kind == "UNCLOSED":
                names.update(re.findall(r"\w+", word))
        self.statements.append(tree.Broken(skipped[0][2], skipped[-1][3], frozenset(names)))
        return token[2]
