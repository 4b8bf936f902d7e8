"""The options of every command that reads a table."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from pclang import limits
from pclang.tables import ReadOptions


def _separator(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)


_OPTIONS = [
    click.option(
        "--separator",
        metavar="CHAR",
        callback=_separator,
        help="What separates the cells of a text file. By default one of , ; | and tab.",
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark, where the file's numbers do not show it.",
    ),
    click.option(
        "--encoding", metavar="NAME", default="utf-8", show_default=True, help="A text file's encoding."
    ),
    click.option(
        "--header/--no-header", default=True, help="Without a header, the columns are the variables in order."
    ),
    click.option(
        "--header-line",
        metavar="N",
        type=click.IntRange(1, limits.TABLE_HEADER_LINE),
        help="The line on which the table starts.",
    ),
    click.option(
        "--na", metavar="TEXT", multiple=True, help="One more spelling of a missing cell. Repeatable."
    ),
    click.option(
        "--quotes/--no-quotes",
        default=None,
        help="Whether a double quote encloses a cell, or is an ordinary character.",
    ),
    click.option(
        "--totals",
        type=click.Choice(["error", "skip", "data"]),
        default="error",
        show_default=True,
        help="What a row counts as that holds the totals of those above it.",
    ),
    click.option(
        "--empty-lines",
        type=click.Choice(["skip", "rows"]),
        help="Whether a line of only separators is a row of missing cells, where the table does not show it.",
    ),
    click.option(
        "--day-first/--month-first",
        default=None,
        help="How to read 01/02/2024, where the other dates do not show it.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read, in a workbook that has several."),
]


def table_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that say how a file is read. They reach `command` as `reading: ReadOptions`."""

    @wraps(command)
    def gathered(*args: Any, **options: Any) -> Any:
        reading = ReadOptions(**{field.name: options.pop(field.name) for field in fields(ReadOptions)})
        return command(*args, reading=reading, **options)

    for option in reversed(_OPTIONS):
        gathered = option(gathered)
    return gathered


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add `--missing` and `--unknown`, for rows that a circuit is fitted to."""
    missing = click.option(
        "--missing", metavar="NAME", multiple=True, help="A variable whose column may be absent. Repeatable."
    )
    unknown = click.option(
        "--unknown",
        type=click.Choice(["error", "missing"]),
        default="error",
        show_default=True,
        help="What a value outside its variable's domain counts as.",
    )
    return missing(unknown(command))
