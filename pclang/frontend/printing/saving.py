"""Writing a `.pc` file, with a large circuit's nodes in an `.npz` beside it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from pclang import files, limits
from pclang.circuit import SUM, Graph
from pclang.errors import PclangError
from pclang.frontend.printing.param_text import as_written, mass_factors
from pclang.frontend.printing.printer import Printer, heading
from pclang.frontend.printing.source_writer import SourceWriter
from pclang.frontend.printing.spelling import Declarations, spell
from pclang.frontend.printing.transcripts import transcript
from pclang.frontend.stored_nodes import to_arrays
from pclang.syntax.formatter import wrap
from pclang.syntax.literals import quote

_DIGEST_DIGITS = 16
_START_BYTES = 1 << 16  # Enough to tell a program from a table, which is then not read to its end.


def save(circuit: Graph, path: files.StrPath, amend: Callable[[str], str] = str) -> None:
    """Write `.pc` text atomically, after `amend` has added to it.

    An `.npz` is named after its contents and written first, so whenever the writing stops, the `.pc`
    file on disk names arrays that exist and are its own.
    """
    is_stream = Path(path).exists() and not Path(path).is_file()
    target = Path(path).resolve()
    arrays, array_file = {}, target
    if (text := transcript(circuit)) is None and not is_stream and suits_arrays(circuit):
        arrays = to_arrays(circuit)
        array_file = target.with_name(array_file_name(target.stem, arrays))
        text = loading_text(circuit, array_file.name)
    elif text is None:
        text = Printer(circuit).text()
    if len(text) > limits.FILE_SIZE or any(array.size > limits.ITEMS for array in arrays.values()):
        raise PclangError(f"{path}: the circuit is too large to be read back from a .pc file")
    text = amend(text)
    with without_unused_arrays(target, [array_file] if arrays else []):
        if arrays:
            with files.replacing(array_file) as temporary:
                np.savez(temporary, **arrays)  # type: ignore[arg-type]
        files.write_text(path, text)


def suits_arrays(circuit: Graph) -> bool:
    """Only text can say how numbers follow from `param`s."""
    numbers = len(circuit.parameters) + np.diff(circuit.child_starts)[circuit.kinds == SUM].sum()
    return numbers > limits.NUMBERS_IN_TEXT and not (
        circuit.parametric and as_written(circuit).graph.bindings
    )


def loading_text(circuit: Graph, array_file: str) -> str:
    declarations = Declarations(circuit.variables)
    writer = SourceWriter(declarations.names)
    writer.lines += [*map(wrap, declarations.statements), ""]
    leaves, products, sums = np.bincount(circuit.kinds, minlength=3).tolist()
    writer.lines.append(f"# Sums: {sums:,}. Products: {products:,}. Leaves: {leaves:,}.")
    root = f"load_nodes({quote(array_file)}, {declarations.as_list()})"
    for factor in mass_factors(circuit):
        root = f"unnormalized({spell(factor)} * {writer.let('nodes', root)})"
    writer.write(f"{heading(circuit)} = {root}")
    return "\n".join(writer.lines) + "\n"


@contextmanager
def without_unused_arrays(target: Path, written: list[Path]) -> Iterator[None]:
    """After `target` is replaced, or fails to be, remove the `.npz` files of ours that no file names."""
    candidates = [*_array_files(target), *[each for each in written if not each.exists()]]
    try:
        yield
    finally:
        for array_file in candidates:
            _remove_if_unused(array_file, target)


def array_file_name(stem: str, arrays: dict[str, np.ndarray]) -> str:
    import hashlib  # Slow to import, and `check` never needs it.

    digest = hashlib.sha256()
    for key, array in arrays.items():
        digest.update(f"{key} {array.dtype} {array.shape}".encode())
        digest.update(array.data)
    return f"{stem}.{digest.hexdigest()[:_DIGEST_DIGITS]}.npz"


def _array_files(target: Path) -> list[Path]:
    """The `.npz` files that an earlier `save` or `fit` made, and that the file there still names."""
    ours = re.compile(rf"({re.escape(target.stem)}|fitted)\.[0-9a-f]{{{_DIGEST_DIGITS}}}\.npz")
    with suppress(OSError):
        return [
            each
            for each in target.parent.glob("*.npz")
            if ours.fullmatch(each.name) and _loads_arrays(target, each)
        ]
    return []


def _loads_arrays(program: Path, array_file: Path) -> bool:
    """Whether `program` is a circuit's text, under whatever name, that loads `array_file`."""
    import gzip
    import lzma
    import zlib

    if not program.is_file() or program.stat().st_size > limits.FILE_SIZE:
        return False
    compressor = {".gz": gzip, ".xz": lzma}.get(program.suffix.lower())
    unless_damaged = suppress(EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error)
    with unless_damaged, compressor.open(program) if compressor else program.open("rb") as file:
        start = file.read(_START_BYTES)
        is_program = re.search(rb"\b(var|let|param|circuit)\s", start) is not None
        name = quote(array_file.name)[1:]  # A folder such as `./` may come before it.
        return is_program and name.encode() in start + file.read(limits.FILE_SIZE)
    return False


def _remove_if_unused(array_file: Path, target: Path) -> None:
    """A copy of the old `.pc` file, such as `model.bak`, keeps its arrays."""
    with suppress(OSError):
        if not any(_loads_arrays(program, array_file) for program in [target, *target.parent.iterdir()]):
            array_file.unlink()
