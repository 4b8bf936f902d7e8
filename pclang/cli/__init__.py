"""The `pclang` command. Each subcommand is the `command` of the module with its name."""

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from pclang.errors import CircuitError, PclangError

_READ_NO_MODEL = ("fmt", "learn", "lsp", "rule")


class _Commands(click.Group):
    """Imports only the subcommand that runs, and turns users' faults into messages and exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        if cmd_name not in _READ_NO_MODEL:
            from pclang.cli._loading import add_loading_options

            add_loading_options(command)
        return command

    def main(self, *args: Any, **options: Any) -> Any:
        _shorten_start_and_end()
        sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: PTH123, SIM115  # It is None after `2>&-`.
        # On Windows, Click would expand a pattern of Parquet files, or an expression, as if it were a shell.
        return super().main(*args, **{"windows_expand_args": False, **options})

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly on this.
        except KeyboardInterrupt:
            click.echo("\ninterrupted", err=True)
            sys.exit(128 + signal.SIGINT)
        except CircuitError as error:
            click.echo(error, err=True)
            sys.exit(1)
        except PclangError as error:
            click.echo(f"error: {error}", err=True)
        except OSError as error:
            click.echo(
                f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}",
                err=True,
            )
        except MemoryError:
            click.echo("error: out of memory", err=True)
        sys.exit(2)


def _shorten_start_and_end() -> None:
    """This must run before the subcommand is imported, since most of a short run is spent on imports."""
    gc.set_threshold(200_000)  # Commands make many small objects and few cycles, so collecting is waste.
    atexit.register(gc.freeze)  # So is looking through them all once more as the process ends.
    # Each of OpenBLAS's idle threads would spin for 2**26 cycles or more after NumPy is imported.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pclang", prog_name="pclang")
def main() -> None:
    """A language and compiler for probabilistic circuits."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
