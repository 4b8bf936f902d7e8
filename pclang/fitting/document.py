"""A user's file with its arrays, and the same with new numbers in its `param`s."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pclang import files, formats, frontend
from pclang.circuit import Graph
from pclang.circuit.arrays import Floats
from pclang.diagnostics import Mistake
from pclang.errors import PclangError
from pclang.fitting.ties import numbers_of
from pclang.formats.source import COMPRESSORS
from pclang.frontend.assembly import HANDWRITTEN, TextOrigin
from pclang.frontend.constants import with_constants
from pclang.frontend.interpreter.imports import locate
from pclang.frontend.printing.asserts import with_asserts_of
from pclang.frontend.printing.printer import dumps
from pclang.frontend.printing.saving import array_file_name, loading_text, suits_arrays, without_unused_arrays
from pclang.frontend.semantics.params import present, replaced
from pclang.frontend.semantics.values import Var
from pclang.frontend.stored_nodes import to_arrays
from pclang.syntax import parse, tree
from pclang.syntax.literals import quote, spell_name, spell_value
from pclang.syntax.tree import Syntax

WrittenParams = Mapping[str, tuple[tree.Expr, Any]]
"""For each `param` of a text, its expression and its value."""


@dataclass(frozen=True)
class FittedFile:
    text: str
    path: str
    """For messages."""
    arrays: Mapping[str, bytes]
    """The `.npz` files that it loads, by their paths from its folder."""

    @contextmanager
    def unpacked(self) -> Iterator[Path]:
        """A path for the text, at which `load` finds its arrays."""
        if not self.arrays:
            yield Path(self.path)
            return
        with TemporaryDirectory() as folder:
            self._write_arrays(Path(folder))
            yield Path(folder, Path(self.path).name)

    def load(self) -> "FittedCircuit":
        with self.unpacked() as path:
            circuit = formats.loads(self.text, self.path, load_from=path)
        fitted = FittedCircuit(**{field.name: getattr(circuit, field.name) for field in fields(circuit)})
        object.__setattr__(fitted, "document", self)
        return fitted

    def edited(self, edits: Iterable[tuple[Syntax, str]]) -> "FittedFile":
        """With new text in these places, which do not overlap."""
        pieces, end = [], 0
        for place, text in sorted(edits, key=lambda edit: edit[0].start):
            pieces += [self.text[end : place.start], text]
            end = place.end
        return replace(self, text="".join([*pieces, self.text[end:]]))

    def save(self, path: files.StrPath) -> None:
        """Arrays come first and replace nothing, so the file on disk always has its own."""
        compressor = COMPRESSORS.get(Path(path).suffix.lower())
        content = self._importing_from(Path(path)).encode()
        target = Path(path).resolve()
        with without_unused_arrays(target, []), files.replacing(path) as draft:
            self._write_arrays(target.parent)
            draft.write_bytes(compressor.compress(content) if compressor else content)

    def _importing_from(self, path: Path) -> str:
        """The text, with each `import` finding from that path the file that it found from its own."""
        text, old, new = self.text, Path(self.path).parent.resolve(), path.parent.resolve()
        for statement in reversed(parse(text).statements) if old != new and "import" in text else ():
            if isinstance(statement, tree.Import):
                name = Path(os.path.relpath((old / str(statement.path.value)).resolve(), new)).as_posix()
                try:
                    locate(path, name)
                except Mistake as mistake:
                    raise PclangError(
                        f"{path} could not import its part: {mistake.message}; save elsewhere"
                    ) from None
                text = text[: statement.path.start] + quote(name) + text[statement.path.end :]
        return text

    def _write_arrays(self, folder: Path) -> None:
        for name, content in self.arrays.items():
            if (path := folder / name).exists():
                if path.read_bytes() != content:
                    raise PclangError(
                        f"{path} is not the file of that name that the circuit loads; save elsewhere"
                    )
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(path) as draft:
                draft.write_bytes(content)


class FittedCircuit(Graph):
    """Saved as `.pc`, it is the text that it was loaded from."""

    document: FittedFile | None = None
    """No field, so that a changed copy does not take it along."""


def as_on_disk(text: str, path: str) -> str:
    """`text` with the line ends and byte-order mark that reading it from `path` took away."""
    with suppress(OSError, ValueError):
        if Path(path).is_file() and Path(path).stat().st_size <= 4 * len(text) + 3:
            exact = Path(path).read_bytes().decode()
            if exact.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n") == text:
                return exact
    return text


def document_of(circuit: Graph) -> tuple[FittedFile, WrittenParams] | tuple[None, None]:
    """The file that a circuit was loaded from, if it was and its numbers have not been changed since."""
    if not isinstance(origin := circuit.origin, TextOrigin):
        return None, None
    text, path = as_on_disk(origin.text, origin.path), Path(origin.path)
    text = with_constants(text, origin.constants) if origin.constants else text
    program = formats.analyze(text, path)
    if program.circuit is None or not np.array_equal(numbers_of(program.circuit), numbers_of(circuit)):
        return None, None
    return FittedFile(text, origin.path, loaded_arrays(program, path)), _written_params(program)


def _written_params(program: frontend.Program) -> WrittenParams:
    return {
        name: (definition.statement.value, _with_spelled_keys(definition.results[()], program))
        for name, definition in program.definitions.items()
        if isinstance(definition.statement, tree.ParamStatement) and () in definition.results
    }


def story_of(circuit: Graph) -> FittedFile | None:
    """The text of a circuit that was loaded from one file of `~` statements, with its present name."""
    document, _ = document_of(circuit)
    if document is None:
        return None
    statements = parse(document.text).statements
    if any(isinstance(statement, tree.Import) for statement in statements) or not any(
        map(is_story, statements)
    ):
        return None
    name = spell_name(circuit.name.encode(errors="replace").decode())
    return document.edited((each.name, name) for each in statements if isinstance(each, tree.Root))


def is_story(statement: tree.Statement) -> bool:
    """Whether the statement makes its file one that the knowledge compiler builds."""
    match statement:
        case (
            tree.VarStatement(draw=tree.Expr())
            | tree.Let(is_draw=True)
            | tree.Root(conditions=[_, *_])
            | tree.Import()
        ):
            return True
    return False


def with_params(
    document: FittedFile, params: Mapping[str, Floats], written: WrittenParams | None = None
) -> FittedFile:
    """The document with these numbers in its `param`s. An unchanged number stays as it is written.

    `written`, from `document_of`, saves evaluating the text again.
    """
    if written is None:
        with document.unpacked() as path:
            written = _written_params(formats.analyze(document.text, document.path, load_from=path))
    edits: list[tuple[Syntax, str]] = []
    arrays: dict[str, Floats] = {}
    calls: list[tuple[str, tree.Call]] = []
    for name, numbers in params.items():
        value, entries = written[name]
        if isinstance(value, tree.Call) and value.function.name == "load":
            if not np.array_equal(numbers, np.array(entries, dtype=float)):
                key = (
                    name if name.isidentifier() and name not in ("file", "allow_pickle") else str(len(calls))
                )
                arrays[key] = numbers
                calls.append((key, value))
        else:
            edits += _edits(value, document.text, present(entries), _filled(entries, numbers))
    companions = dict(document.arrays)
    if arrays:
        name, content = _packed(arrays)
        companions[name] = content
        for key, call in calls:
            edits += zip(call.arguments, [quote(name), quote(key)], strict=True)
    edited = replace(document.edited(edits), arrays=companions)
    return _without_unused(edited) if arrays else edited


def _packed(arrays: dict[str, Any]) -> tuple[str, bytes]:
    """The name and content of an `.npz` file."""
    np.savez(buffer := io.BytesIO(), **arrays)
    return array_file_name("fitted", arrays), buffer.getvalue()


def written_afresh(document: FittedFile, old: Graph, new: Graph) -> FittedFile:
    """The `new` circuit node by node, with the `assert`s. A person's `old` text stays as a comment."""
    if document.arrays and suits_arrays(new):
        name, content = _packed(to_arrays(new))
        text = with_asserts_of(document.text, loading_text(new, name), document.path)
        return _without_unused(replace(document, text=text, arrays={**document.arrays, name: content}))
    text = with_asserts_of(document.text, dumps(new), document.path)
    if len(document.text) <= HANDWRITTEN and not document.arrays and dumps(old) not in document.text:
        lines = document.text.removeprefix("\ufeff").splitlines()
        text += "".join(
            ["\n# The file before it was fitted:\n", *(f"#| {line}".rstrip() + "\n" for line in lines)]
        )
    return _without_unused(replace(document, text=text)) if document.arrays else replace(document, text=text)


def loaded_arrays(program: frontend.Program, path: Path) -> dict[str, bytes]:
    """The files that a program at `path` has loaded, under each name that it may have used for them."""
    folder = path.resolve().parent
    paths = {each for each, _ in program.evaluator.work.arrays if each.is_relative_to(folder)}
    names = {each.relative_to(folder).as_posix(): each for each in paths}
    for statement in program.module.statements if paths else ():
        for node in tree.walk(statement):
            match node:
                case tree.Call(
                    function=tree.Name(name="load" | "load_nodes"),
                    arguments=[tree.Constant(value=str(name)), _],
                ):
                    # A link's own name is needed too. An `assert` may load what nothing else does.
                    found = (folder / name).resolve()
                    if ".." not in Path(name).parts and not Path(name).is_absolute():
                        names |= {name: found} if found.is_relative_to(folder) and found.is_file() else {}
    return {name: each.read_bytes() for name, each in sorted(names.items())}


def _without_unused(document: FittedFile) -> FittedFile:
    with document.unpacked() as path:
        program = formats.analyze(document.text, document.path, load_from=path)
        return replace(document, arrays=loaded_arrays(program, path))


def _filled(entries: Any, numbers: Floats) -> Any:
    """A `param`'s lists and maps, holding these numbers."""
    remaining = iter(numbers.ravel().tolist())
    return replaced(entries, lambda _: next(remaining))


def _edits(written: Syntax, text: str, old: Any, new: Any) -> list[tuple[Syntax, str]]:
    """The smallest parts of a `param`'s expression that literals must replace to give it the `new` value."""
    if old == new:
        return []
    parts: Sequence[Syntax]
    if isinstance(written, tree.Numbers):
        parts = written.places(text)
    elif isinstance(written, tree.ListDisplay):
        parts = written.items
    elif isinstance(written, tree.MapDisplay):
        parts, old, new = [pair.value for pair in written.items], old.values(), new.values()
    else:
        return [(written, _literal(new))]
    return [
        edit for part, *values in zip(parts, old, new, strict=True) for edit in _edits(part, text, *values)
    ]


def _literal(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_literal(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_literal, value))}]" if isinstance(value, tuple) else repr(value)


def _with_spelled_keys(value: Any, program: frontend.Program) -> Any:
    """A `param`'s lists and maps, with each key as the text that writes it."""
    if isinstance(value, dict):
        return {_spell_key(key, program): _with_spelled_keys(item, program) for key, item in value.items()}
    return tuple(_with_spelled_keys(item, program) for item in value) if isinstance(value, tuple) else value


def _spell_key(key: Any, program: frontend.Program) -> str:
    if not isinstance(key, Var):
        return spell_value(key)
    name = key.variable.name  # An array's element, unless this very name is declared in backticks.
    declared = name if name in program.definitions else re.sub(r"(\[\d+\])+$", "", name)
    return spell_name(declared) + name.removeprefix(declared)
