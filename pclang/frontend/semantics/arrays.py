"""`load` and `load_nodes`: arrays from an `.npz` beside the file, and nothing else."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from pclang import limits
from pclang.diagnostics import Mistake
from pclang.files import note_read
from pclang.frontend.semantics.values import Node, Var, show
from pclang.frontend.semantics.workspace import Workspace, check_length
from pclang.frontend.stored_nodes import from_arrays
from pclang.syntax.tree import Syntax

_STEPS_PER_NUMBER = 4  # A number in a list takes the memory of four references.
_CONTENTS = {"biuf": "real numbers", "iu": "integers", "f": "floats", "U": "text"}


def load(work: Workspace, source: Path | None, name: str, key: str) -> Any:
    path = _locate(source, name)
    if (path, key) not in work.arrays:
        array = _array(work, path, name, key, "biuf")
        work.arrays[path, key] = _as_lists(array.tolist(), array.ndim)
    return work.arrays[path, key]


def load_nodes(work: Workspace, call: Syntax, name: str, variables: Sequence[Var]) -> Node:
    path = _locate(work.reporter.source_of(call).load_from, name)

    def read(key: str, kinds: str) -> np.ndarray[Any, Any]:
        array = _array(work, path, name, key, kinds)
        work.arrays.setdefault((path, None), None)  # The file counts as opened.
        return array

    try:
        graph = from_arrays(read, [var.variable for var in variables])
    except Mistake as mistake:
        if show(name) not in mistake.message:
            mistake.message = f"{show(name)}: {mistake.message}"
        raise
    work.check_size(graph.num_nodes, graph.num_edges, call)
    root = int(work.builder.include(graph, [var.index for var in variables])[-1])
    work.record_block(call)
    work.has_stored_nodes = True
    return Node(root)


def _array(work: Workspace, path: Path, name: str, key: str, kinds: str) -> np.ndarray[Any, Any]:
    """`kinds` are NumPy's letters for the types that it may hold."""
    import zipfile  # Slow to import, and seldom needed.

    try:
        if all(path != opened for opened, _ in work.arrays):
            work.allow_for(min(path.stat().st_size, limits.FILE_SIZE))
        with zipfile.ZipFile(path) as archive:
            keys = [member.removesuffix(".npy") for member in archive.namelist()]
            if f"{key}.npy" not in archive.namelist():
                message = f"{show(name)} has no array {show(key)}"
                raise Mistake("load-error", message, help=f"it has {show(tuple(keys))}", misspelt=(key, keys))
            if archive.getinfo(f"{key}.npy").compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("it is not compressed as NumPy does it")  # Others unpack with no bound.
            with archive.open(f"{key}.npy") as member:
                return _read(work, member, kinds)
    except Mistake:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own ways to refuse a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise Mistake("load-error", f"cannot read {show(key)} from {show(name)}: {cause}") from None


def _locate(source: Path | None, name: str) -> Path:
    if source is None:
        help = "give `loads` the `path` that the text came from"
        raise Mistake(
            "load-error", "this text is not from a file, so it has no folder to load from", help=help
        )
    try:
        note_read(beside := source.parent / name)
        if source.is_symlink() and Path(name).name == name and beside.is_symlink() and beside.is_file():
            return beside.resolve()  # Both are links into a store, as DVC and git-annex keep large files.
        folder = source.resolve().parent
        note_read(folder / name)
        path = (folder / name).resolve()
        if Path(name).is_absolute() or not path.is_relative_to(folder):
            help = "the path must be relative, and stay inside the folder, also through links"
            raise Mistake("load-error", f"{show(name)} is outside this file's folder", help=help)
        if path.is_file():
            return path
    except (OSError, ValueError, RuntimeError):
        pass  # A loop of links, or a name that no file can have.
    raise Mistake("load-error", f"there is no file {show(name)} beside this one")


def _read(work: Workspace, member: IO[bytes], kinds: str) -> np.ndarray[Any, Any]:
    """The header says how large the array is, and is believed only as far as the limits."""
    if np.lib.format.read_magic(member) != (1, 0):  # Later versions are for records, and for huge headers.
        raise ValueError("it is not a plain array of numbers")
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    if dtype.kind not in kinds or (dtype.itemsize > 8 and dtype.kind != "U"):
        raise ValueError(f"it holds {dtype}, not {_CONTENTS[kinds]}")
    size = math.prod(max(length, 1) for length in shape) * max(1, dtype.itemsize // 8)
    check_length(size)
    lists = sum(math.prod(shape[:axis]) for axis in range(len(shape)))
    work.spend(_STEPS_PER_NUMBER * (size + 4 * lists))
    member.seek(0)
    array = np.lib.format.read_array(member, allow_pickle=False)
    if dtype.kind == "f" and np.isnan(array).any():
        raise ValueError("it holds NaN")
    return array


def _as_lists(nested: Any, depth: int) -> Any:
    if depth <= 1:
        return tuple(nested) if depth else nested
    return tuple([_as_lists(row, depth - 1) for row in nested])
