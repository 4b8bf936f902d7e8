"""`pclang multiply`."""

from pathlib import Path

import click

from pclang.api.pairs import multiply
from pclang.cli._options import FILE, check_circuit_output
from pclang.cli._saving import save_circuit
from pclang.formats.source import unpacked_name


@click.command()
@click.argument("first", metavar="A", type=FILE)
@click.argument("second", metavar="B", type=FILE)
@click.option("-o", "--output", required=True, type=FILE, help="The file to write.")
def command(first: Path, second: Path, output: Path) -> None:
    """Write the normalised product of two models, and print the log of what it was divided by."""
    check_circuit_output(output, first_model=first, second_model=second)
    product = multiply(first, second, name=unpacked_name(output).stem)
    save_circuit(product, output)
    click.echo(f"{output}: {len(product.variables):,} variables, {product.num_edges:,} edges", err=True)
    click.echo(f"log Z = {product.log_mass}")
