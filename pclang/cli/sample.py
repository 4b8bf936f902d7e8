import secrets
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pclang.cli._batches import BatchRun, Job, batch_options, write
from pclang.cli._options import DATA, FILE, SEED
from pclang.tables import Rows
from pclang.tables.rows import is_meant_as_event

if TYPE_CHECKING:
    from pclang import Model
    from pclang.tables import Table


@click.command("sample")
@click.argument("file", type=FILE)
@click.option("-n", "--rows", "count", type=click.IntRange(min=0), metavar="N", help="How many rows to draw.")
@click.option("--given", type=DATA, metavar="DATA", help="Draw the missing cells of each row of this table.")
@click.option("--where", metavar="EVENT", help="Draw only rows in which this holds, such as 'Year > 2010'.")
@click.option("--seed", type=SEED, metavar="SEED", help="The same seed gives the same rows.")
@batch_options
def command(
    file: Path, count: int | None, given: str | None, where: str | None, seed: int | None, run: BatchRun
) -> None:
    """Draw rows from a circuit, or the missing cells of given rows."""
    if (count is None) == (given is None):
        raise click.UsageError("pass either -n N, or --given DATA for one draw from each of its rows")
    if is_meant_as_event(given):
        raise click.UsageError(f"--given takes a file of rows; for an event, write -n N --where {given!r}")
    model = run.load_model(file)
    seed = secrets.randbits(63) if seed is None else seed
    if given is None:
        jobs = _jobs(count or 0, len(model.circuit.variables), seed, where)
        write(run.run_jobs(model, jobs), run.output, total=count)
        return

    def draw(model: "Model", rows: Rows, first_row: int) -> Any:
        return model.sample(given=rows, where=where, seed=seed, first_row=first_row, unknown=run.unknown)

    run.fill_file(draw, model, given)


def _jobs(count: int, width: int, seed: int, where: str | None) -> Iterator[Job]:
    from pclang.tables.streaming import batch_rows

    size = batch_rows(width)
    return (
        partial(_draws, min(size, count - first), seed, where, first)
        for first in range(0, max(count, 1), size)
    )


def _draws(count: int, seed: int, where: str | None, first_row: int, model: "Model") -> Iterator["Table"]:
    from pclang.tables.values import table_of

    yield table_of(model.sample(count, where=where, seed=seed, first_row=first_row), model.circuit.variables)
