import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from pclang.cli._batches import BatchRun, batch_options, counted, write
from pclang.cli._options import (
    DATA,
    FILE,
    SEED,
    device_option,
    named,
    parse_levels,
    refuse_to_replace,
    same_file,
)
from pclang.cli._scores import Scores
from pclang.errors import DataError
from pclang.tables import read_rows

if TYPE_CHECKING:
    from pclang import Model
    from pclang.tables import Table
    from pclang.tables.streaming import FileBatch


@click.command("eval")
@click.argument("file", type=FILE)
@click.argument("data", type=DATA)
@click.option(
    "--given", metavar="NAME", multiple=True, help="Condition log_prob on this variable. Repeatable."
)
@click.option(
    "--posterior",
    metavar="NAME",
    multiple=True,
    help="Add the probability of each state of this variable. Repeatable.",
)
@click.option("--posteriors", is_flag=True, help="Add the posterior of every finite variable.")
@click.option(
    "--joint", metavar="NAMES", multiple=True, help="Add the joint posterior of these variables. Repeatable."
)
@click.option(
    "--mutual-information",
    metavar="A,B",
    multiple=True,
    help="Add the mutual information of two finite variables, given the row. Repeatable.",
)
@click.option(
    "--quantile",
    metavar="NAME",
    multiple=True,
    help="Add this variable's quantiles, given the row's other cells. Repeatable.",
)
@click.option(
    "--levels",
    metavar="LEVELS",
    callback=parse_levels,
    help="Of --quantile, with commas.  [default: 0.05,0.5,0.95]",
)
@click.option(
    "--cdf",
    metavar="NAME",
    multiple=True,
    help="Add the probability of this variable's cell or less, given the other cells. Repeatable.",
)
@click.option("--explain", is_flag=True, help="Add each cell's log-probability given the rest of its row.")
@click.option(
    "--p-value",
    is_flag=True,
    help="Add how unusual each row is, and with --explain how unusual each cell is.",
)
@click.option(
    "--reference", type=DATA, help="Take p-values among these held-out rows, and not the model's own."
)
@click.option("--seed", type=SEED, metavar="SEED", default=0, help="For p-values.")
@click.option("--mean", is_flag=True, help="Print only the mean of log_prob.")
@click.option(
    "--keep-columns",
    is_flag=True,
    help="Put the results after the columns of DATA. Implied when the output is DATA.",
)
@batch_options
@device_option
def command(
    file: Path,
    data: str,
    reference: str | None,
    mean: bool,
    keep_columns: bool,
    device: str,
    run: BatchRun,
    **asked: Any,
) -> None:
    """Give the log-probability of each row, with its missing cells summed out.

    DATA is a table's file, a folder or pattern of Parquet files, or - for standard input.
    """
    output, scores = run.output, Scores(**asked)
    in_place = same_file(data, output)
    keep = keep_columns or in_place
    if mean and (scores.adds_columns or keep_columns):
        raise click.UsageError("--mean gives one number, so it cannot go with options that add columns")
    if scores.levels and not scores.quantile:
        raise click.UsageError("--levels goes with --quantile")
    if reference and not scores.p_value:
        raise click.UsageError("--reference goes with --p-value")
    refuse_to_replace(output, reference=reference, table=data if mean else None)

    model = run.load_model(file, device)
    variables, held_out = model.circuit.variables, None
    if reference:
        held_out = read_rows(
            reference, variables, named(run.missing, variables, "--missing"), run.reading
        ).cells
    is_default = click.get_current_context().get_parameter_source("unknown") is ParameterSource.DEFAULT
    unknown = None if is_default and (scores.explain or scores.p_value) else run.unknown
    groups = list(scores.column_groups(variables, unknown, held_out))
    header = [name for names, _ in groups for name in names]

    def answer(model: "Model", rows: "FileBatch", first_row: int) -> "Table":
        results = _table(header, [column for _, compute in groups for column in compute(model, rows)])
        return _beside(rows.table, results) if keep else results

    run = replace(
        run, missing=run.missing + scores.quantile
    )  # A quantile predicts a column that may be absent.
    tables = run.answer_file(answer, model, data, keep=keep, results_per_row=len(header))
    if not mean:
        write(tables, output, in_place=in_place)
    elif output is None:
        from pclang.tables.writing import standard_output

        click.echo(repr(_mean(tables)).encode(), standard_output())
    else:
        write([_table(["mean_log_prob"], [[_mean(tables)]])], output)


def _table(header: Sequence[str], results: Sequence[Any]) -> "Table":
    import polars as pl

    from pclang.tables import Table

    return Table(
        header, [pl.Series("cells", column, nan_to_null=True) for column in results], len(results[0])
    )


def _beside(table: "Table", results: "Table") -> "Table":
    from pclang.tables.table import Patch

    taken, patches = set(table.header), []
    for name, column in zip(results.header, results.columns, strict=True):
        while name in taken:  # Scores from an earlier run stay.
            name += "_new"
        patches.append(Patch.whole(name, column))
    return replace(table, patches=patches)


def _mean(scores: Iterable["Table"]) -> float:
    sums, count = [], 0
    for table in counted(scores, to_stdout=False):
        sums.append(table.columns[0].to_numpy().sum())
        count += table.height
    if not count:
        raise DataError("the table has no rows, so there is no mean")
    return math.fsum(total / count for total in sums)
