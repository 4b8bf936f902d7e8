from pathlib import Path

import click

from pclang.cli._batches import BatchRun, batch_options
from pclang.cli._options import DATA, FILE, device_option


@click.command("impute")
@click.argument("file", type=FILE)
@click.argument("data", type=DATA)
@batch_options
@device_option
def command(file: Path, data: str, device: str, run: BatchRun) -> None:
    """Fill each missing cell with its mean or most probable value.

    A number gets its mean given the rest of its row, rounded to its step. A label or a code gets its most
    probable value.
    DATA is a table's file, a folder or pattern of Parquet files, or - for standard input.
    Its other cells are kept.
    """
    model = run.load_model(file, device)
    run.fill_file(lambda model, rows, first_row: model.impute(rows, unknown=run.unknown), model, data)
