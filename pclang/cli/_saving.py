"""Writing a command's circuit."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from pclang import formats
from pclang.api.circuit import Circuit, document_to_save
from pclang.circuit import Graph
from pclang.errors import PclangError
from pclang.formats.source import ModelSource
from pclang.frontend.printing.asserts import with_asserts_of


def save_circuit(graph: Graph, output: Path, format: str | None = None, *, compiled: bool = False) -> None:
    """A `.pc` file that is replaced keeps its `assert`s, so that `pclang test` checks the new circuit."""
    circuit, is_text = Circuit.of(graph), (format or formats.format_of(output)) == "pc"
    old = _text_of(output) if is_text and output.is_file() else ""
    amend = partial(with_asserts_of, old, path=str(output)) if "assert" in old else str
    if is_text and not compiled and (document := document_to_save(circuit)):
        replace(document, text=amend(document.text)).save(output)
    elif note := formats.save(circuit, output, format, compiled=compiled, amend=amend):
        click.echo(f"warning: {output}: {note}", err=True)


def _text_of(path: Path) -> str:
    try:
        return ModelSource.read(path).text
    except PclangError:
        return ""  # It is no text, and so has no `assert`.
