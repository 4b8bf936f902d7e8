"""What every command that reads a model has: `--set`, `--max-edges`, and a bar while a large one compiles."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from pclang import formats, knowledge
from pclang.cli._progress import Advance, progress
from pclang.errors import CircuitError
from pclang.frontend import Program
from pclang.frontend.constants import read_setting
from pclang.knowledge import Progress

_PATIENCE = 1.0  # Seconds, before the bar appears.
_SETTINGS, _MAX_EDGES = "pclang.settings", "pclang.max_edges"


@contextmanager
def _compiling() -> Iterator[Progress]:
    started, shown = time.monotonic(), 0
    advance: Advance | None = None
    with ExitStack() as stack:

        def show(done: int, total: int) -> None:
            nonlocal advance, shown
            if advance is None and time.monotonic() - started > _PATIENCE:
                advance = stack.enter_context(progress("Compiling", total))
            if advance:
                advance(done - shown)
                shown = done

        yield show


def _set(context: click.Context, parameter: click.Parameter, settings: tuple[str, ...]) -> None:
    context.meta[_SETTINGS] = settings
    constants = dict(map(read_setting, settings))
    context.with_resource(formats.reading_with(constants=constants, progress=_compiling))


def _limit(context: click.Context, parameter: click.Parameter, edges: int | None) -> None:
    context.meta[_MAX_EDGES] = edges
    context.with_resource(knowledge.limited_to(edges))


def loading_options() -> str:
    """What the running command was given for these options."""
    meta = click.get_current_context().meta
    return repr([meta.get(_SETTINGS), meta.get(_MAX_EDGES)])


_OPTIONS = [
    click.Option(
        ["--set"],
        metavar="NAME=VALUE",
        multiple=True,
        expose_value=False,
        callback=_set,
        help="Give a constant `let` of the .pc file another value, as in T=500. Repeatable.",
    ),
    click.Option(
        ["--max-edges"],
        type=click.IntRange(min=1),
        metavar="N",
        expose_value=False,
        callback=_limit,
        help="The size at which compiling a story, a network, a formula or a query gives up.",
    ),
]


def add_loading_options(command: click.Command) -> None:
    own = {parameter.name for parameter in command.params}
    command.params += [option for option in _OPTIONS if option.name not in own]


def valid_program(text: str, path: Path) -> Program:
    """The analysed `.pc` text, with its names and `assert`s. Raises `CircuitError` if it has no circuit."""
    program = formats.analyze(text, path)
    if program.circuit is None:
        raise CircuitError(program.diagnostics, program.source.text)
    return program
