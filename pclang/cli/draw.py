"""`pclang draw`: a picture of a circuit."""

from pathlib import Path

import click

from pclang import drawing, files, formats
from pclang.analysis import find_faults
from pclang.circuit import Graph
from pclang.cli._loading import valid_program
from pclang.errors import CircuitError
from pclang.formats.source import ModelSource, is_pc_name
from pclang.frontend import Program
from pclang.frontend.printing.printer import dumps

_FORMATS = {".svg": "svg", ".dot": "dot", ".gv": "dot"}


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .svg or .dot file. By default the picture goes to standard output.",
)
@click.option(
    "--format", "kind", type=click.Choice(["svg", "dot"]), help="By default the output's extension, or SVG."
)
@click.option("--depth", type=click.IntRange(min=0), help="Draw this many levels in full, and fold the rest.")
@click.option("--node", metavar="NAME", help="Start from this node: a name, or the number on a folded node.")
@click.option("--variables", is_flag=True, help="Draw a story or a network as a graph of its variables.")
def command(
    file: Path, output: Path | None, kind: str | None, depth: int | None, node: str | None, variables: bool
) -> None:
    """Draw a circuit. A large one is summarised, and one that fails a check has the fault marked."""
    kind = kind or (_FORMATS.get(output.suffix.lower()) if output else "svg")
    if kind is None:
        raise click.BadParameter(
            "it must end in .svg or .dot, unless --format is given", param_hint="--output"
        )
    if output and output.exists() and output.samefile(file):
        raise click.BadParameter("the picture would replace the circuit's own file", param_hint="--output")
    if variables and (depth is not None or node):
        raise click.UsageError("--depth and --node choose among nodes, which --variables does not draw")
    if variables:
        picture, failure = drawing.variables_dot(_story(file)), None
    else:
        circuit, failure = _read(file)
        picture = drawing.to_dot(
            circuit, depth=depth, node=node, faults=find_faults(circuit) if failure else ()
        )
    picture = drawing.laid_out(picture) if kind == "svg" else picture
    if output:
        files.write_text(output, picture)
    else:
        click.echo(picture.encode(), nl=False)
    if failure:
        raise failure


def _story(file: Path) -> Program:
    """A network is read as the story that `convert` would write for it."""
    text = ModelSource.read(file).text if is_pc_name(file) else dumps(formats.load(file))
    return valid_program(text, file)


def _read(file: Path) -> tuple[Graph, CircuitError | None]:
    """A `.pc` file that fails its checks can still be drawn, if all its nodes could be built."""
    try:
        return formats.load(file), None
    except CircuitError as failure:
        if failure.source is None or not is_pc_name(file):
            raise
        graph = formats.analyze(failure.source, file).graph
        if graph is None or not find_faults(graph):  # The fault may be in a draw, or in an imported file.
            raise
        return graph, failure
