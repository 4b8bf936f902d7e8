from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pclang.cli._batches import BatchRun, batch_options, write
from pclang.cli._options import DATA, FILE, named, refuse_to_replace
from pclang.tables import Rows

if TYPE_CHECKING:
    from pclang import Model
    from pclang.tables import Table


@click.command("map")
@click.argument("file", type=FILE)
@click.argument("data", type=DATA)
@click.option(
    "--over",
    metavar="NAME",
    multiple=True,
    help="Fill only this variable, and sum the other missing cells out. Repeatable.",
)
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="K",
    help="List each row's K best completions, with their log-probabilities given the row.",
)
@click.option(
    "--approximate", is_flag=True, help="Accept an estimate where the exact answer is not tractable."
)
@batch_options
def command(
    file: Path, data: str, over: tuple[str, ...], top: int | None, approximate: bool, run: BatchRun
) -> None:
    """Fill each row's missing cells with their most probable joint values.

    DATA is a table's file, a folder or pattern of Parquet files, or - for standard input.
    Its other cells are kept.
    """
    model = run.load_model(file)
    names = named(over, model.circuit.variables, "--over") or None

    def fill(model: "Model", rows: Rows, first_row: int) -> Any:
        return model.map(rows, over=names, approximate=approximate, unknown=run.unknown)

    if top is None:
        run.fill_file(fill, model, data)
        return
    if approximate:
        raise click.UsageError("--top is exact, and cannot go with --approximate")
    refuse_to_replace(run.output, table=data)
    answer, width = (
        partial(_best_completions, top, names, run.unknown),
        top * (len(model.circuit.variables) + 3),
    )
    write(run.answer_file(answer, model, data, keep=False, results_per_row=width), run.output)


def _best_completions(
    k: int, over: list[str] | None, unknown: Any, model: "Model", rows: Rows, first_row: int
) -> "Table":
    """Rows and ranks count from 1."""
    import numpy as np
    import polars as pl

    from pclang.tables import Table
    from pclang.tables.values import table_of

    owners, cells, logs = model._top_cells(rows, k, over, unknown)
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    best = table_of(cells, model.circuit.variables)
    added = [name + "_" * (name in best.header) for name in ("row", "rank", "log_prob")]
    columns = [pl.Series(numbers) for numbers in (first_row + owners + 1, ranks + 1, logs)]
    return Table([*added, *best.header], [*columns, *best.columns], len(cells))
