"""`constants=` and `--set`: other values for a file's constant `let`s."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from pclang import limits
from pclang.circuit import Domain
from pclang.diagnostics import Mistake
from pclang.errors import CircuitError, PclangError
from pclang.frontend.interpreter import instructions as op
from pclang.frontend.interpreter.definitions import Definition, Names
from pclang.frontend.interpreter.evaluator import Evaluator
from pclang.frontend.interpreter.instructions import Code
from pclang.frontend.interpreter.machine import Machine, Unanswerable
from pclang.frontend.mistakes import Postponed, closest
from pclang.frontend.printing.spelling import spell_domain
from pclang.frontend.semantics import operators
from pclang.frontend.semantics.params import replaced
from pclang.frontend.semantics.values import QUANTITY, SCALAR, LooseSet, describe
from pclang.frontend.semantics.workspace import Workspace
from pclang.syntax import parse, tree
from pclang.syntax.literals import spell_value


def read_setting(text: str) -> tuple[str, Any]:
    """The name and the value in `T=500`. The value is a constant expression; a bare word is a string."""
    name, sign, written = (part.strip() for part in text.partition("="))
    if not (name and sign and written):
        raise PclangError(f"a constant is set as in `T=500`, not as `{text}`")
    evaluator = Evaluator.over(None)
    try:
        return name, evaluator.evaluate(evaluator.parse(written, f"--set {name}"), _no_queries)
    except CircuitError:
        if written.isidentifier() and written not in ("True", "False"):
            return name, written  # A shell takes the quotes off.
        raise


def _no_queries(*_: object) -> float:
    raise Mistake("type-error", "a constant cannot be a query")


def set_constants(names: Names, constants: Mapping[str, Any], work: Workspace) -> list[Definition]:
    """Replace those `let`s' code. Returns them as they were written, for `check_constant`."""
    originals = []
    for name, given in constants.items():
        definition, path = names.definitions.get(name), work.reporter.source.path
        if definition is None and names.may_be_lost(name):
            continue
        if definition is None:
            guess = closest(
                str(name), (each for each, known in names.definitions.items() if known.kind == "let")
            )
            raise PclangError(
                f"{path} has no constant `{name}`" + (f"; did you mean `{guess}`?" if guess else "")
            )
        if definition.kind != "let" or definition.parameters or definition.is_draw:
            what = "function" if definition.parameters else f"`{definition.kind}`"
            what = "draw" if definition.is_draw else what
            raise PclangError(f"only a constant `let` can be set, but `{name}` in {path} is a {what}")
        originals.append(replace(definition, results={}, results_by_mode={}))
        originals[-1].code = definition.code
        place = definition.name
        value = _from_python(work, name, given)
        definition.code = Code([(op.CONSTANT, value, None, place), (op.RETURN, None, None, place)], [])
    return originals


def check_constant(original: Definition, work: Workspace) -> None:
    """What has been set must have been a constant, and not a node or a random value."""
    was_strict, work.is_strict = work.is_strict, True
    try:
        value = Machine(work).define(original)
    except (Mistake, Postponed, Unanswerable):
        return  # The other constants may be what it cannot be worked out with.
    finally:
        work.is_strict = was_strict

    def check(item: Any) -> None:
        if type(item) is not object and not isinstance(item, (*QUANTITY, str, Domain, LooseSet)):
            message = f"only a constant `let` can be set, but `{original.name.name}` holds {describe(item)}"
            raise PclangError(message)

    replaced(value, check)


def _from_python(work: Workspace, name: str, value: Any, depth: int = 0) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, bool | str | Domain | LooseSet):
        return value
    if isinstance(value, Real) and value == value:
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, range):
        return Domain("integers", value)
    if depth < limits.NESTING and isinstance(value, list | tuple):
        return tuple([_from_python(work, name, item, depth + 1) for item in value])
    if depth < limits.NESTING and isinstance(value, Mapping | set | frozenset):
        keys = [_from_python(work, name, key, depth + 1) for key in value]
        if all(isinstance(key, SCALAR) for key in keys) and isinstance(value, Mapping):
            return dict(zip(keys, _from_python(work, name, list(value.values()), depth), strict=True))
        if all(isinstance(key, SCALAR) for key in keys):  # A set of Python's has no order of its own.
            return operators.make_set(
                work, tree.Syntax(0, 0), sorted(keys, key=lambda key: (type(key) is str, key))
            )
    found = "NaN" if isinstance(value, float) else f"a {type(value).__name__}"
    raise PclangError(
        f"the constant `{name}` must be made of numbers, strings, lists, dicts and sets, not of {found}"
    )


def with_constants(text: str, constants: Mapping[str, Any]) -> str:
    """The text with these values written into its `let`s."""
    work = Evaluator.over(None).work
    for statement in reversed(parse(text).statements):
        if isinstance(statement, tree.Let) and (name := statement.name.name) in constants:
            written = _spelt(_from_python(work, name, constants[name]))
            text = text[: statement.value.start] + written + text[statement.value.end :]
    return text


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_spelt(key)}: {_spelt(item)}" for key, item in value.items()) + "}"
    if isinstance(value, LooseSet):
        return "{" + ", ".join(map(_spelt, value.order)) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelt, value))}]"
    return spell_domain(value) if isinstance(value, Domain) else spell_value(value)
