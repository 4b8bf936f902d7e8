"""`pclang build`."""

from pathlib import Path

import click

from pclang.cli._options import parse_levels

_STAGES = ("ir", "plan", "program")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    type=click.Path(path_type=Path),
    help="A .so, .o, .wasm or .ll file.",
)
@click.option(
    "--queries",
    metavar="[LIST]",
    multiple=True,
    is_flag=False,
    flag_value="all",
    help="Besides log_prob: any of posteriors, map, approximate_map, sample, sample_given, mean, variance, "
    "impute, explain, cdf and quantile, with commas. Without a list, all that the circuit answers exactly.",
)
@click.option(
    "--levels",
    metavar="LEVELS",
    callback=parse_levels,
    help="Build quantile at these levels, with commas.  [default: 0.05,0.5,0.95]",
)
@click.option(
    "--params",
    metavar="NAME",
    multiple=True,
    help="A `param` to take as an argument. Repeatable. "
    "The other queries are then posteriors, gradient and log_evidence.",
)
@click.option("--target", metavar="TRIPLE", help="Such as aarch64-linux-gnu.  [default: this machine's]")
@click.option("--cpu", help="Such as native or x86-64-v3.  [default: any of the architecture]")
@click.option("--name", help="What each symbol starts with.  [default: the circuit's name]")
@click.option(
    "--emit",
    type=click.Choice([*_STAGES, "all"]),
    multiple=True,
    is_flag=False,
    flag_value="all",
    help="Print this stage of the compiler as text, or without a value all three. Repeatable.",
)
def command(
    file: Path,
    output: Path | None,
    queries: tuple[str, ...],
    levels: list[float] | None,
    params: tuple[str, ...],
    target: str | None,
    cpu: str | None,
    name: str | None,
    emit: tuple[str, ...],
) -> None:
    """Compile a circuit to native code that needs no Python.

    A C header is written beside OUT, and beside a .wasm file also a JavaScript loader.
    """
    from pclang import formats
    from pclang.export.building import build, stages_as_text

    if emit and (params or levels):
        raise click.UsageError("--emit shows the circuit as it is written, without --params and --levels")
    if emit:
        stages = _STAGES if "all" in emit else emit
        click.echo("\n".join(stages_as_text(formats.load(file), stages, ",".join(queries), target, cpu)))
    if output is None:
        if not emit:
            raise click.UsageError("give -o OUT to write a build, or --emit to print its stages")
        return
    built = build(
        file,
        output,
        queries=",".join(queries),
        params=",".join(params),
        levels=levels,
        target=target,
        cpu=cpu,
        name=name,
    )
    click.echo(f"{', '.join(map(str, built.files))}: {', '.join(built.queries)}", err=True)
    if "all" in queries and "map" not in built.queries and not params:
        click.echo(
            "note: map is left out, because the circuit is not known to be deterministic; "
            "the query approximate_map gives an estimate",
            err=True,
        )
