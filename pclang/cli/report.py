"""`pclang report`."""

import sys
from pathlib import Path
from typing import Any

import click

import pclang
from pclang.cli._options import DATA, FILE, SEED, missing_option, named, refuse_to_replace, table_options
from pclang.diagnostics import printable
from pclang.tables import ReadOptions, read_rows

_SUFFIXES = (".html", ".htm", ".json")


@click.command("report")
@click.argument("file", type=FILE)
@click.argument("data", type=DATA)
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="The page as .html, or the drift findings as .json, or - for those on standard output. Repeatable.",
)
@click.option("--fail-on-drift", is_flag=True, help="Exit with 1 if a column has drifted.")
@click.option("--reference", type=DATA, help="Test drift against these good rows, and not against the model.")
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.01,
    show_default=True,
    help="The most that the chance of a false alarm may be.",
)
@click.option(
    "--min-shift",
    type=click.FloatRange(0, 1),
    default=0.03,
    show_default=True,
    help="A column drifts only if this share of the rows has shifted.",
)
@click.option("--seed", type=SEED, metavar="SEED", default=0, show_default=True)
@missing_option
@table_options
def command(
    file: Path,
    data: str,
    outputs: tuple[Path, ...],
    fail_on_drift: bool,
    reference: str | None,
    missing: tuple[str, ...],
    reading: ReadOptions,
    **settings: Any,
) -> None:
    """Show a model against a table: its columns, dependences, clusters, unusual rows and drift."""
    from pclang.reporting import Report  # Keeps SciPy out of `pclang --help`.

    pages = [output for output in outputs if output != Path("-")]
    for output in pages:
        if output.suffix.lower() not in _SUFFIXES:
            raise click.BadParameter("it must end in .html or .json", param_hint="--output")
        refuse_to_replace(output, circuit=file, table=data, reference=reference)
    model = pclang.compile(file)
    variables = model.circuit.variables
    absent = named(missing, variables, "--missing")
    rows = read_rows(data, variables, absent, reading)
    baseline = read_rows(reference, variables, absent, reading) if reference else None
    report = Report(
        model.engine, rows, baseline, source="standard input" if data == "-" else data, **settings
    )
    for output in pages:
        report.save(output)
    if len(pages) < len(outputs):
        click.echo(report.to_json(), nl=False)
    else:
        for each in report.drift:
            if each.drifted:
                click.echo(
                    printable(f"{each.column}: {each.shift:.1%} of the rows have shifted: {each.detail}")
                )
        click.echo(f"{len(report.drifted):,} of {len(variables):,} columns have drifted")
    if fail_on_drift and report.drifted:
        sys.exit(1)
