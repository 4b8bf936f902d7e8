"""`pclang convert`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pclang import formats
from pclang.cli._options import refuse_to_replace
from pclang.cli._saving import save_circuit
from pclang.formats.source import TABLE_ORDERS, unpacked_name


@click.command()
@click.argument("source", metavar="IN", type=click.Path(path_type=Path))
@click.option(
    "-o", "--output", metavar="OUT", required=True, type=click.Path(path_type=Path), help="The file to write."
)
@click.option(
    "--to", type=click.Choice(list(formats.WRITERS)), help="The format of OUT.  [default: by its extension]"
)
@click.option("--normalize", is_flag=True, help="Divide the model by its total mass Z, and report log Z.")
@click.option(
    "--table-order",
    type=click.Choice(TABLE_ORDERS),
    help="Whose order a UAI or XDSL file lists its tables in.",
)
@click.option("--compiled", is_flag=True, help="Write a network, formula or story node by node.")
@click.option("--name", help="The circuit's name.  [default: that of OUT]")
def command(
    source: Path, output: Path, to: str | None, compiled: bool, name: str | None, **options: Any
) -> None:
    """Convert a model from or to another tool's format.

    IN is a circuit (.pc, PSDD, .jpc, Libra, SPFlow, deeprob-kit), a network (BIF, XMLBIF, Hugin, GeNIe,
    UAI) or a formula (DIMACS CNF, .sdd, .nnf). OUT is a .pc or .jpc file, or a .txt file for an SPFlow
    equation. Either may end in .gz or .xz.
    """
    to = to or formats.format_of(output)
    refuse_to_replace(output, input=source)
    circuit, log_z, normalized = formats.read(source, **options)
    circuit = replace(circuit, name=name or unpacked_name(output).stem)
    save_circuit(circuit, output, to, compiled=compiled)
    click.echo(f"{output}: {len(circuit.variables):,} variables, {circuit.num_edges:,} edges", err=True)
    if to != "pc":
        click.echo(
            "note: this format has no names, so variables and states are numbered in their order", err=True
        )
    if normalized:
        click.echo(f"log Z = {log_z}")
