"""Reading and writing circuits, as `.pc` text and in other tools' formats.

`detection` tells a file's format and calls its reader, in `circuits/`, `networks/` or `formulas/`. The
readers are imported when a file needs them, so that loading a `.pc` file does not wait for them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pclang import files, frontend, knowledge
from pclang.circuit import Graph
from pclang.errors import PclangError
from pclang.files import StrPath
from pclang.formats.imported import Imported
from pclang.formats.source import (
    COMPRESSORS,
    TABLE_ORDERS,
    ModelOptions,
    ModelSource,
    is_pc_name,
    unpacked_name,
)
from pclang.frontend.printing.transcripts import TranscribedOrigin, transcript
from pclang.knowledge import Progress

WRITERS = {"pc": (".pc",), "jpc": (".jpc",), "spflow": (".txt", ".spflow")}
"""The formats that can be written, and the extensions that stand for each."""
_CLAIM_DROPPED = (
    "The claim `deterministic` is left out, since it cannot be proved again from the nodes alone.\n"
    "Where `map` then refuses this file, use the model that it was made from."
)


def load(path: StrPath, **options: Any) -> Graph:
    """The checked circuit in a file of any known format. The options are those of `read`."""
    return read(path, **options).circuit


def read(
    path: StrPath,
    *,
    normalize: bool = False,
    table_order: str | None = None,
    max_edges: int | None = None,
    constants: Mapping[str, Any] | None = None,
) -> Imported:
    """As `load`, with log Z."""
    if table_order not in (None, *TABLE_ORDERS):
        raise PclangError(f"`table_order` must be one of {', '.join(TABLE_ORDERS)}, not {table_order!r}")
    source = ModelSource.read(path)
    if (reader := _reader_for(source)) is None:
        return Imported(loads(source.text, path, constants=constants, max_edges=max_edges), 0.0, False)
    command = _COMMAND.get()
    if constants := constants or command.constants:
        raise PclangError(f"{path} is not a .pc file, so it has no constant `{next(iter(constants))}`")
    with command.progress() as progress, knowledge.limited_to(max_edges):
        return reader(source, ModelOptions(normalize, table_order, progress))


def _reader_for(source: ModelSource) -> Callable[[ModelSource, ModelOptions], Imported] | None:
    """None for `.pc` text."""
    if is_pc_name(source.path):
        return None
    from pclang.formats.detection import reader_for

    return reader_for(source)


def _read_import(path: Path) -> Graph | str:
    reader = _reader_for(source := ModelSource.read(path))
    return source.text if reader is None else reader(source, ModelOptions()).circuit


def analyze(text: str, path: StrPath | None = None, **options: Any) -> frontend.Program:
    """As `frontend.analyze`, for text that may import a model in any format."""
    with _frontend_options(options) as completed:
        return frontend.analyze(text, path, **completed)


def loads(text: str, path: StrPath | None = None, **options: Any) -> Graph:
    """As `frontend.loads`, for text that may import a model in any format."""
    with _frontend_options(options) as completed:
        return frontend.loads(text, path, **completed)


class _CommandSettings(NamedTuple):
    constants: Mapping[str, Any] | None = None
    progress: Callable[[], AbstractContextManager[Progress | None]] = nullcontext


_COMMAND = ContextVar("command", default=_CommandSettings())  # noqa: B039  # It cannot be changed.


@contextmanager
def reading_with(**options: Any) -> Iterator[None]:
    """For a command: whatever reads a model meanwhile has these `constants` and `progress`."""
    token = _COMMAND.set(_CommandSettings(**options))
    try:
        yield
    finally:
        _COMMAND.reset(token)


@contextmanager
def _frontend_options(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    command = _COMMAND.get()
    with command.progress() as progress:
        constants = options.get("constants") or command.constants
        yield options | {"constants": constants, "read_model": _read_import, "progress": progress}


def from_transcript(circuit: Graph) -> Graph:
    """An imported network or formula as its `.pc` text loads, with `param`s. Other circuits stay."""
    text = transcript(circuit)
    return circuit if text is None else frontend.loads(text, f"{circuit.name}.pc")


def save(
    circuit: Graph,
    path: StrPath,
    format: str | None = None,
    *,
    compiled: bool = False,
    amend: Callable[[str], str] = str,
) -> str | None:
    """Write the circuit atomically, in one of `WRITERS`: by default the one that the extension names.

    With `compiled`, a network or a formula is written node by node, and not as its transcript. `amend` adds
    to `.pc` text. The result, which the text repeats in a comment, says what the file cannot keep.
    """
    from pclang.frontend.printing import printer, saving  # Loading a file need not wait for these.

    format, note = format or format_of(path), None
    if format == "pc":
        circuit = replace(circuit, origin=None) if compiled else circuit
        if _has_unprovable_claim(circuit):
            circuit, note = replace(circuit, claims=circuit.claims - {"deterministic"}), _CLAIM_DROPPED

    def finished(text: str) -> str:
        comment = "".join(f"# {line}\n" for line in (note or "").splitlines())
        return amend(f"{comment}\n{text}" if note else text)

    compressor = COMPRESSORS.get(Path(path).suffix.lower())
    if format == "pc" and compressor is None:
        saving.save(circuit, path, finished)
        return note
    from pclang.formats.circuits import equation, jpc

    text = {"pc": printer.dumps, "jpc": jpc.write, "spflow": equation.write}[format](circuit)
    content = finished(text).encode()
    with files.replacing(path) as draft:
        draft.write_bytes(compressor.compress(content) if compressor else content)
    return note


def _has_unprovable_claim(circuit: Graph) -> bool:
    """Nodes in a file lack the compiler's proof of determinism, and would not load without another."""
    if circuit.proved_children is None or "deterministic" not in circuit.claims:
        return False
    if isinstance(circuit.origin, TranscribedOrigin):  # It is written as a network, and compiled again.
        return False
    from pclang.analysis import determinism

    return not determinism.check(replace(circuit, proved_children=None), first_only=True)


def format_of(path: StrPath) -> str:
    """The writable format that a path's extension names."""
    for format, extensions in WRITERS.items():
        if unpacked_name(path).suffix.lower() in extensions:
            return format
    raise PclangError(f"{path}: a circuit is saved as .pc, .jpc, or .txt (an SPFlow equation)")
