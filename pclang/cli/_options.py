"""The options that several commands share, and the checks of what they name."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from pclang import formats, limits
from pclang.circuit import Variable
from pclang.cuda import DEVICE_NAME
from pclang.errors import PclangError
from pclang.tables import ReadOptions, positions

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FILE = click.Path(dir_okay=False, path_type=Path)
DATA = click.Path(allow_dash=True)
SEED = click.IntRange(0, 2**64 - 1)


def gathered(name: str, kind: Any, *options: Decorator) -> Decorator:
    """Add `options` to a command. They reach it as the argument `name`, in a dataclass of type `kind`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def call(**given: Any) -> Any:
            given[name] = kind(**{field.name: given.pop(field.name) for field in fields(kind)})
            return command(**given)

        decorated: Callable[..., Any] = call
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


def parse_levels(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    """The levels of quantiles, with commas."""
    if text is None:
        return None
    level: Any = click.FloatRange(0, 1, min_open=True, max_open=True)
    return list(dict.fromkeys(level.convert(part, parameter, context) for part in text.split(",")))


def _device(context: click.Context, parameter: click.Parameter, device: str) -> str:
    if device != "cpu" and not DEVICE_NAME.fullmatch(device):
        raise click.BadParameter("expected cpu, cuda, or a numbered GPU such as cuda:1")
    return device


def _separator(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)


def unknown_option(*choices: str) -> Decorator:
    help = "What a value outside its variable's domain counts as."
    return click.option(
        "--unknown", type=click.Choice(choices), default="error", show_default=True, help=help
    )


missing_option = click.option(
    "--missing", metavar="NAME", multiple=True, help="A variable whose column may be absent. Repeatable."
)
device_option = click.option(
    "--device",
    metavar="DEVICE",
    default="cpu",
    callback=_device,
    help="Where the circuit runs: cpu, or cuda for an NVIDIA GPU.  [default: cpu]",
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Share the Parquet files out among this Dask scheduler's workers."
)
table_options = gathered(
    "reading",
    ReadOptions,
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
)


def named(options: Iterable[str], variables: Sequence[Variable], where: str) -> list[str]:
    """The names of the variables in a repeatable option, each use of which may list several."""
    declared = {variable.name for variable in variables}
    names = [
        name for text in options for name in ([text] if text in declared else map(str.strip, text.split(",")))
    ]
    return [variables[position].name for position in positions(names, variables, where)]


def same_file(data: str | Path | None, output: Path | None) -> bool:
    if data is None or output is None or not output.is_file():
        return False
    if data == "-":
        return os.path.samestat(os.fstat(0), output.stat())
    return Path(data).exists() and output.samefile(data)


def refuse_to_replace(output: Path | None, **inputs: str | Path | None) -> None:
    """Each keyword says what an input is, for the message."""
    for role, path in inputs.items():
        if same_file(path, output):
            raise PclangError(f"the output would replace the {role.replace('_', ' ')} {output}")


def check_circuit_output(output: Path, **inputs: str | Path | None) -> None:
    """Before long work, make sure that its circuit can be saved and replaces none of `inputs`."""
    formats.format_of(output)
    if not output.parent.is_dir():
        raise PclangError(f"{output}: the folder {str(output.parent)!r} does not exist")
    refuse_to_replace(output, **inputs)
