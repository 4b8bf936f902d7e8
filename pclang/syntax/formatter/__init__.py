"""The formatter. It changes white space and trailing commas, and nothing else."""

from collections.abc import Iterator
from heapq import merge
from itertools import zip_longest

from pclang.diagnostics import LINE_END
from pclang.errors import CircuitError, PclangError
from pclang.garbage import without_collection
from pclang.syntax import tree
from pclang.syntax.formatter import style
from pclang.syntax.formatter.layout import WIDTH, render
from pclang.syntax.formatter.words import read_words, spellings
from pclang.syntax.parser import parse

__all__ = ["WIDTH", "FormatterFault", "format_text", "wrap"]


class FormatterFault(PclangError):
    """The formatter's output did not say what its input did. It is a bug, and the output is not used."""


def format_text(text: str, path: str = "<string>") -> str:
    """The text in the one style, with its byte-order mark and its kind of line end.

    Raises `CircuitError` if it does not parse.
    """
    module = parse(text, path)
    if module.diagnostics:
        raise CircuitError(module.diagnostics, text)
    first_end = LINE_END.search(text)
    with without_collection():
        body = "".join(_pieces(module)).replace("\n", first_end[0] if first_end else "\n")
        formatted = text[: module.source.first] + body
        if formatted != text and not _same(module, parse(formatted, path)):
            raise FormatterFault(f"{path}: formatting would change this file's meaning; please report it")
    return formatted


def wrap(statement: str) -> str:
    """For programs that write `.pc`: one well-spaced statement on one line, broken as `fmt` would."""
    return statement if len(statement) <= WIDTH else _laid_out(statement)


def _laid_out(statement: str) -> str:
    return render(style.statement(read_words(statement)))


def _pieces(module: tree.Module) -> Iterator[str]:
    """The statements and the comments between them, with at most one blank line in a row."""
    source = module.source
    end = None
    for piece in merge(module.statements, module.comments, key=lambda piece: piece.start):
        is_statement = isinstance(piece, tree.Statement)
        if end is not None:
            if piece.start < end:
                continue  # A comment inside a statement was laid out with it.
            line_ends = len(LINE_END.findall(source.text, end, piece.start))
            yield "\n\n" if line_ends > 1 else "\n" if line_ends or is_statement else "  "
        yield _laid_out(source.spelling(piece)) if is_statement else source.spelling(piece).rstrip()
        end = piece.end
    if end is not None:
        yield "\n"


def _same(before: tree.Module, after: tree.Module) -> bool:
    """Equal tokens give equal trees, and also show that every digit was kept."""

    def contents(module: tree.Module) -> Iterator[list[str]]:
        spell = module.source.spelling
        yield [spell(comment).rstrip() for comment in module.comments]
        yield from (spellings(spell(statement)) for statement in module.statements)

    return not after.diagnostics and all(a == b for a, b in zip_longest(contents(before), contents(after)))
