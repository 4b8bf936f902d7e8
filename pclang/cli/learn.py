"""`pclang learn`."""

import json
import time
from collections import Counter
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

import click

from pclang.cli._options import FILE, check_circuit_output, table_options
from pclang.cli._progress import progress
from pclang.cli._saving import save_circuit
from pclang.diagnostics import plural
from pclang.tables import ReadOptions

if TYPE_CHECKING:
    from pclang.circuit import Domain
    from pclang.learning import Learned, TrainingTable

_LISTED_COLUMNS = 100
_STEPS = 100


def _parse_types(
    context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    types = {}
    for pair in pairs:
        # Both a column's name and a listed label may hold `=`.
        column, sign, kind = pair.partition("=[") if pair.endswith("]") else pair.rpartition("=")
        if pair.endswith(")") and "=real(" in pair:
            column, sign, kind = pair.rpartition("=real(")
            kind = f"real({kind}"
        try:
            types[column] = json.loads("[" + kind) if sign == "=[" else kind
        except ValueError:
            sign = ""
        if not sign:
            raise click.BadParameter(f'expected COLUMN=TYPE or COLUMN=["a", "b"], not {pair!r}')
    return types


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@click.option("-o", "--output", required=True, type=FILE, help="The .pc file to write.")
@click.option(
    "--method",
    type=click.Choice(["auto", "mixtures", "learnspn", "chow-liu", "cutset", "hclt", "best"]),
    default="auto",
    show_default=True,
    help="auto is mixtures for correlated numbers, and otherwise learnspn. "
    "chow-liu and cutset are deterministic. best mixes the others.",
)
@click.option(
    "--time-budget", type=float, metavar="SECONDS", help="The most that best may take. By default, 600."
)
@click.option("--name", help="The circuit's name. By default, the output file's.")
@click.option(
    "--type",
    "types",
    metavar="COLUMN=TYPE",
    multiple=True,
    callback=_parse_types,
    help="bool, category, code, count, integer, real, real(step=0.01, min=0, max=1), ignore, or the states, "
    'as in ["a", "b"]. Repeatable.',
)
@click.option(
    "--validation",
    type=click.Path(path_type=Path),
    help="Rows to choose the settings on. By default, a split of DATA.",
)
@click.option(
    "--target", metavar="COLUMN", help="Choose the circuit for predicting this column from the others."
)
@click.option("--gaps", is_flag=True, help="Learn where cells are missing, so that samples have gaps too.")
@click.option("--weights", metavar="COLUMN", help="The column that says how much each row counts.")
@click.option("--max-edges", type=click.IntRange(min=1), help="Prune a larger circuit to this size.")
@click.option("--tune/--no-tune", default=True, help="Without tuning, there is one quick run.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--threads", type=click.IntRange(min=1), help="By default, one for each core.")
@click.option("--significance", type=float, help="The p-value below which two columns are dependent.")
@click.option("--min-rows", type=click.IntRange(min=1), help="A cluster of fewer rows is not split.")
@click.option("--smoothing", type=float, help="The rows' worth that a leaf borrows from the cluster above.")
@click.option("--runs", type=click.IntRange(min=1), help="How many runs are mixed.")
@click.option(
    "--clusters", type=click.IntRange(min=1), help="About how many clusters each of the mixtures has."
)
@click.option(
    "--blur", type=float, help="Widen the mixtures' clusters by this share of each column's spread."
)
@click.option("--hidden-states", type=click.IntRange(min=2), help="The size of each of hclt's layers.")
@table_options
def command(
    data: Path,
    output: Path,
    method: str,
    name: str | None,
    types: dict[str, Any],
    validation: Path | None,
    weights: str | None,
    max_edges: int | None,
    target: str | None,
    gaps: bool,
    tune: bool,
    seed: int,
    threads: int | None,
    reading: ReadOptions,
    **settings: float | None,
) -> None:
    """Learn a circuit from a table's file, or a folder or pattern of Parquet files."""
    from pclang.learning import learn_table, prepare, read_training  # Keeps Numba out of `pclang --help`.
    from pclang.learning.data.gap_flags import with_gap_flags

    start = time.perf_counter()
    check_circuit_output(output, table=data, validation_table=validation)
    table = with_gap_flags(read_training(data, validation, types, reading, weights), gaps)
    chosen, table, fixed = prepare(table, settings, method, target, tune)
    _print_types(table)
    with progress("learning", _STEPS) as advance:
        done = 0.0

        def report(share: float, stage: str) -> None:
            nonlocal done
            before, done = done, done + share * _STEPS
            if steps := int(done) - int(before):
                advance(steps, stage)

        name = name or output.name.partition(".")[0] or "model"
        learned = learn_table(
            table,
            fixed,
            method=chosen,
            target=target,
            tune=tune,
            seed=seed,
            threads=threads,
            name=name,
            max_edges=max_edges,
            progress=report,
        )
    save_circuit(learned.circuit, output)
    _print_summary(learned, chosen, output, time.perf_counter() - start)


def _print_types(table: "TrainingTable") -> None:
    rows, variables = table.cells[: table.training_rows], table.variables
    click.echo(f"{plural(len(rows), 'row')}, {plural(len(variables), 'column')}")
    shown = variables[:_LISTED_COLUMNS]
    names = [variable.name if variable.name.isprintable() else repr(variable.name) for variable in shown]
    width = min(max(map(len, names)), 40)
    for name, variable, cells in zip(names, shown, rows.T, strict=False):
        missing = int((cells != cells).sum())
        click.echo(
            f"  {name:{width}}  {_describe(variable.domain)}" + (f", {missing:,} missing" if missing else "")
        )
    if rest := Counter(_type_of(variable.domain) for variable in variables[_LISTED_COLUMNS:]):
        click.echo(f"  and {', '.join(f'{count:,} {kind}' for kind, count in rest.items())}")
    for column, what in table.left_out.items():
        option = f"--type {quote(column + '=category')}"
        click.echo(f"left out {column!r}, which seems to hold {what}; to include it, pass {option}")
    for doubt in table.doubts:
        click.echo(f"warning: {doubt}", err=True)


def _type_of(domain: "Domain") -> str:
    return "category" if domain.kind in ("labels", "integers") else domain.clock or domain.kind


def _describe(domain: "Domain") -> str:
    kind = _type_of(domain)
    return f"category of {len(domain.states):,}" if kind == "category" else str(domain)


def _print_summary(learned: "Learned", method: str, output: Path, seconds: float) -> None:
    circuit, settings, held_out, shares = learned
    click.echo(
        f"settings: --method {method} "
        + " ".join(f"--{k.replace('_', '-')} {v:g}" for k, v in settings._asdict().items())
    )
    if shares:
        click.echo("mixed: " + ", ".join(f"{share:.1%} {method}" for method, share in shares.items()))
    if held_out is None:
        click.echo("held-out log-likelihood: not measured for this circuit")
    else:
        click.echo(f"held-out log-likelihood: {held_out.mean():.4f} a row, on {plural(len(held_out), 'row')}")
    size = f"{plural(circuit.num_nodes, 'node')}, {plural(circuit.num_edges, 'edge')}"
    click.echo(f"wrote {output}: {size}, in {seconds:.1f} s")
