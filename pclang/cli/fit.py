"""`pclang fit`."""

import math
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click
import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats
from pclang.cli._batches import dask_client, files_for_workers
from pclang.cli._options import (
    FILE,
    check_circuit_output,
    device_option,
    missing_option,
    named,
    scheduler_option,
    table_options,
    unknown_option,
)
from pclang.cli._progress import progress
from pclang.cli._saving import save_circuit
from pclang.tables import ReadOptions

if TYPE_CHECKING:
    from pclang.fitting import FitResult, Iterate
    from pclang.fitting.rows import TrainingRows

_INTERRUPTED = 130
_STOPS = {
    "converged": "converged",
    "no better": "later iterations were no better",
    "iterations": "not converged: raise --iterations to go on",
    "interrupted": "interrupted",
}


def _amount(context: click.Context, parameter: click.Parameter, number: float | None) -> float | None:
    if number is not None and not 0 <= number < math.inf:
        raise click.BadParameter("expected a finite number, 0 or more")
    return number


@click.command()
@click.argument("file", type=FILE)
@click.argument("data", type=click.Path())
@click.option("-o", "--output", required=True, type=FILE, help="The file to write. It may be FILE.")
@click.option("--iterations", type=click.IntRange(min=0), help="The most passes over DATA.  [default: 100]")
@click.option(
    "--tolerance",
    type=float,
    callback=_amount,
    help="Stop when the log-likelihood of a row changes by less.  [default: 1e-06]",
)
@click.option(
    "--smoothing",
    type=float,
    callback=_amount,
    help="Added to every count that may be positive. 0 is maximum likelihood.  [default: 0.001]",
)
@click.option(
    "--validation", type=click.Path(), help="Keep the fit that is best on these rows, and stop early."
)
@click.option("--restarts", type=click.IntRange(min=0), help="So many more runs, from random numbers.")
@click.option("--batch-size", type=click.IntRange(min=1), help="Update after each batch of so many rows.")
@click.option("--weights", metavar="COLUMN", help="The column that says how many times each row counts.")
@click.option("--seed", type=click.IntRange(min=0), help="For restarts and batches.  [default: 0]")
@click.option("--threads", type=click.IntRange(min=1), help="By default, one for each core.")
@device_option
@missing_option
@unknown_option("error", "missing")
@click.option(
    "--errors", "with_errors", is_flag=True, help="Print each fitted `param` with its standard error."
)
@scheduler_option
@table_options
def command(
    file: Path,
    data: str,
    output: Path,
    validation: str | None,
    weights: str | None,
    missing: tuple[str, ...],
    unknown: Literal["error", "missing"],
    scheduler: str | None,
    with_errors: bool,
    reading: ReadOptions,
    **given: Any,
) -> None:
    """Fit a circuit's `param`s to a table; with no `param`, all its numbers.

    DATA is a table's file, or a folder or pattern of Parquet files.
    """
    from pclang.fitting import FitSettings, FitTarget, read_weighted, run_fit  # Keeps Numba out of `--help`.
    from pclang.fitting.uncertainty import require_params, standard_errors

    check_circuit_output(output, table=data, validation_table=validation)
    settings = FitSettings(**{name: value for name, value in given.items() if value is not None})
    target = FitTarget(file)
    if with_errors:
        require_params(target.circuit)
    variables = target.circuit.variables
    absent = named(missing, variables, "--missing")

    def read(table: str) -> "TrainingRows":
        members = files_for_workers(table, output, scheduler)
        if not members:
            return read_weighted(table, variables, weights, absent, unknown, reading)
        from pclang.distributed import spread_files

        return spread_files(members, variables, weights, absent, unknown, reading)

    with nullcontext() if scheduler is None else dask_client(scheduler), progress("fitting") as advance:
        fitted = run_fit(
            target.layout,
            training := read(data),
            settings,
            validation=read(validation) if validation else None,
            progress=lambda latest: advance(int(latest.iteration > 0), _note(latest)),
        )
        save_circuit(result := target.result(fitted.best), output)
        errors = standard_errors(result, training, settings.threads) if with_errors else None
    _print_summary(fitted, output, settings.restarts)
    if errors:
        _print_errors(result, errors)
    if fitted.stop == "interrupted":
        sys.exit(_INTERRUPTED)


def _print_errors(circuit: Graph, errors: dict[str, Floats]) -> None:
    from pclang.fitting.uncertainty import require_params

    table = require_params(circuit)
    for name, own in errors.items():
        numbers = table.values_of(table.params[name].entries)
        for at in np.ndindex(own.shape):
            error = f"± {own[at]:.2g}" if own[at] < math.inf else "(the rows do not determine it)"
            click.echo(f"{name}{''.join(f'[{index}]' for index in at)} = {numbers[at]:.6g} {error}")


def _note(latest: "Iterate") -> str:
    held_out = "" if latest.held_out is None else f", held out {latest.held_out:.6f}"
    restart = f", restart {latest.run}" if latest.run else ""
    return f"log-likelihood {latest.log_likelihood:.6f}{held_out}{restart}"


def _print_summary(fitted: "FitResult", output: Path, restarts: int) -> None:
    first, best, stop = fitted
    click.echo(f"log-likelihood of a row: {first.log_likelihood:.6f} before, {best.log_likelihood:.6f} after")
    if best.held_out is not None:
        click.echo(f"on the validation rows: {first.held_out:.6f} before, {best.held_out:.6f} after")
    run = f" of run {best.run + 1} of {restarts + 1}" if restarts else ""
    click.echo(f"wrote {output}: iteration {best.iteration}{run} ({_STOPS[stop]})")
