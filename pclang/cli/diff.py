"""`pclang diff`."""

import math
import sys
from pathlib import Path

import click

from pclang.api.pairs import diff
from pclang.cli._options import FILE, SEED
from pclang.errors import CircuitError

_EXIT_CODES = {"equal": 0, "within threshold": 0, "different": 1, "undecided": 2}


@click.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--threshold", type=float, metavar="NATS", help="Accept a KL divergence of at most so much.")
@click.option(
    "--output-format", type=click.Choice(["text", "markdown", "json"]), default="text", show_default=True
)
@click.option("--seed", type=SEED, default=0, help="For the rows that are sampled.")
def command(old: Path, new: Path, threshold: float | None, output_format: str, seed: int) -> None:
    """Prove that two models are the same distribution, or show how they differ.

    Exits with 0 if they are equal or within the threshold, 1 if not, and 2 if that is undecided.
    """
    from pclang.comparison import text

    if threshold is not None and not 0 <= threshold < math.inf:
        raise click.BadParameter("expected a finite number, 0 or more", param_hint="--threshold")
    try:
        comparison = diff(old, new, threshold=threshold, seed=seed)
    except CircuitError as error:  # Other commands exit with 1 here, which would say that the models differ.
        click.echo(error, err=True)
        sys.exit(2)
    write = {"text": text.as_text, "markdown": text.as_markdown, "json": text.as_json}[output_format]
    click.echo(write(comparison, str(old), str(new)), nl=False)
    sys.exit(_EXIT_CODES[comparison.verdict])
