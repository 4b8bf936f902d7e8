"""Writing a command's circuit."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from pclang import formats
from pclang.api.circuit import Circuit, document_to_save
from pclang.circuit import Graph
from pclang.errors import PclangError
from pclang.formats.source import COMPRESSORS, ModelSource
from pclang.frontend.printing.asserts import with_asserts_of
from pclang.frontend.printing.printer import dumps
from pclang.frontend.printing.saving import save


def save_circuit(graph: Graph, output: Path, format: str | None = None, *, compiled: bool = False) -> None:
    """A `.pc` file that is replaced keeps its `assert`s, so that `pclang test` checks the new circuit."""
    circuit, is_text = Circuit.of(graph), (format or formats.format_of(output)) == "pc"
    old = _text_of(output) if is_text and output.is_file() else ""
    amend = partial(with_asserts_of, old, path=str(output)) if "assert" in old else str
    document = document_to_save(circuit) if is_text and not compiled else None
    plain = replace(circuit, origin=None) if compiled else circuit
    if document is None and amend is not str and output.suffix.lower() in COMPRESSORS:
        from pclang.fitting.document import FittedFile

        document = FittedFile(dumps(plain), str(output), {})
    if document:
        replace(document, text=amend(document.text)).save(output)
    elif amend is str:
        formats.save(circuit, output, format, compiled=compiled)
    else:
        save(plain, output, amend)


def _text_of(path: Path) -> str:
    try:
        return ModelSource.read(path).text
    except PclangError:
        return ""  # It is no text, and so has no `assert`.
