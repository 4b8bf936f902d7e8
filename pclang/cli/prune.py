"""`pclang prune`."""

from pathlib import Path
from typing import Literal

import click

from pclang import formats
from pclang.cli._options import (
    FILE,
    check_circuit_output,
    missing_option,
    named,
    table_options,
    unknown_option,
)
from pclang.cli._progress import progress
from pclang.cli._saving import save_circuit
from pclang.tables import ReadOptions


@click.command()
@click.argument("file", type=FILE)
@click.argument("data", type=click.Path())
@click.option("-o", "--output", required=True, type=FILE, help="The file to write.")
@click.option("--edges", required=True, type=click.IntRange(min=0), help="The most edges to keep.")
@click.option("--validation", type=click.Path(), help="Stop each refit when it gets worse on these rows.")
@click.option("--weights", metavar="COLUMN", help="The column that says how many times each row counts.")
@click.option("--threads", type=click.IntRange(min=1), help="By default, one for each core.")
@missing_option
@unknown_option("error", "missing")
@table_options
def command(
    file: Path,
    data: str,
    output: Path,
    edges: int,
    validation: str | None,
    weights: str | None,
    threads: int | None,
    missing: tuple[str, ...],
    unknown: Literal["error", "missing"],
    reading: ReadOptions,
) -> None:
    """Remove the edges that a table's rows use least, and refit what is left."""
    from pclang.fitting import read_weighted  # Keeps Numba out of `--help`.
    from pclang.fitting.pruning import mean_log_likelihood, prune

    check_circuit_output(output, circuit=file, table=data, validation_table=validation)
    circuit = formats.load(file)
    absent = named(missing, circuit.variables, "--missing")
    reader = (circuit.variables, weights, absent, unknown, reading)
    rows, held_out = read_weighted(data, *reader), read_weighted(validation, *reader) if validation else None
    with progress("pruning") as advance:
        pruned = prune(
            circuit,
            rows,
            edges,
            validation=held_out,
            threads=threads,
            progress=lambda latest: advance(1, f"{latest.num_edges:,} edges"),
        )
    save_circuit(pruned, output)
    for label, table in (("log-likelihood of a row", rows), ("on the validation rows", held_out)):
        if table:
            before, after = (mean_log_likelihood(each, table, threads) for each in (circuit, pruned))
            click.echo(f"{label}: {before:.6f} before, {after:.6f} after")
    click.echo(f"wrote {output}: {pruned.num_edges:,} of {circuit.num_edges:,} edges")
