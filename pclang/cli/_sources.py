"""What `check` and `fmt` share: finding their files, and reading and writing them byte for byte."""

import re
import sys
from collections.abc import Callable, Sequence
from glob import glob
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from pclang import limits
from pclang.diagnostics import Diagnostic, Span, printable
from pclang.errors import CircuitError, PclangError
from pclang.files import write_text
from pclang.lint import Configs
from pclang.lint.discovery import discover
from pclang.syntax.source import decode

Command = TypeVar("Command", bound=Callable[..., Any])


class _Patterns(click.Argument):
    """Paths, among which `*.pc` works on Windows too, whose shells expand no patterns."""

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        if sys.platform == "win32" and isinstance(value, tuple):
            value = [path for pattern in value for path in glob(pattern, recursive=True) or [pattern]]  # noqa: PTH207
        return super().type_cast_value(ctx, value)


_OPTIONS = (
    click.argument(
        "paths", cls=_Patterns, nargs=-1, type=click.Path(exists=True, allow_dash=True, path_type=Path)
    ),
    click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Read the settings from this file, and not from the nearest one.",
    ),
    click.option("--force-exclude", is_flag=True, help="Skip excluded files even if they are named."),
    click.option(
        "--stdin-filename",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Read standard input, as if it were this file.",
    ),
)


def source_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class Input(NamedTuple):
    path: Path
    is_stdin: bool = False

    def read(self) -> str:
        """With its byte-order mark and line ends. Raises `CircuitError` if it cannot be text."""
        if not self.is_stdin and (size := self.path.stat().st_size) > limits.FILE_SIZE:
            message = f"the file has {size:,} bytes; the limit is {limits.FILE_SIZE:,}"
            raise CircuitError([Diagnostic("limit-exceeded", message, str(self.path), Span(1, 1, 1, 1))], "")
        if self.is_stdin and sys.stdin is None:
            raise PclangError("standard input is closed. Pass a file in place of -.")
        content = sys.stdin.buffer.read() if self.is_stdin else self.path.read_bytes()
        return decode(content, str(self.path))

    def write(self, text: str) -> None:
        if self.is_stdin:
            emit(text)
        else:
            write_text(self.path, text)

    def diff(self, old: str, new: str) -> str:
        import difflib  # `check` should not wait for it.

        name = self.path.as_posix()
        lines = difflib.unified_diff(_lines(old), _lines(new), name, name)
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
        )


def _lines(text: str) -> list[str]:
    """As `patch` counts them, which `str.splitlines` does not."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def find_inputs(
    paths: Sequence[Path], configs: Configs, stdin_filename: Path | None, *, force_exclude: bool
) -> list[Input]:
    if stdin_filename or Path("-") in paths:
        if any(path != Path("-") for path in paths):
            raise click.UsageError("give either standard input or paths, not both")
        return [Input(stdin_filename or Path("<stdin>"), is_stdin=True)]
    files = discover(paths or [Path()], configs, force_exclude=force_exclude)
    if not files and not force_exclude:
        click.echo("warning: no .pc files found", err=True)
    return [Input(file) for file in files]


def emit(text: str, *, err: bool = False) -> None:
    """As UTF-8 whatever the locale, and with no change to line ends."""
    click.echo(text.encode("utf-8", errors="surrogateescape"), nl=False, err=err)


def report_failure(file: Input, error: OSError) -> None:
    emit(f"error: {printable(str(file.path))}: {error.strerror}\n", err=True)
