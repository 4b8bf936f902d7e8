"""Keeping a large file's checked circuit in the cache, for as long as every file behind it stays the same."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numpy as np
from numpy.typing import NDArray

from pclang import files
from pclang.circuit import Domain, Graph, Origin, Variable
from pclang.circuit.graph import ARRAY_FIELDS
from pclang.runtime.cache import fetch, store

LEAST_EDGES = 5_000
"""A smaller circuit is loaded and planned in about the time that it takes to check an entry."""


class CachedCircuit(NamedTuple):
    graph: Graph
    identity: str | None
    """A name that only this circuit has, under this software. None if it is not in the cache."""


def load_cached(path: Path, options: str, load: Callable[[], Graph]) -> CachedCircuit:
    """What `load` gives for this file and these options. From the cache, it has no text and no `param`s."""
    key = repr([str(path.absolute()), str(path), options])
    if path.is_file() and (entry := fetch(key)):
        facts, arrays = entry
        is_fresh = all(_content(Path(name)) == content for name, content in facts["files"].items())
        if is_fresh and facts["software"] == _software():
            return CachedCircuit(_graph(facts, arrays), facts["identity"])
    with files.noting_reads() as reads:
        graph = load()
    if graph.num_edges < LEAST_EDGES or not path.is_file():
        return CachedCircuit(graph, None)
    contents = {str(each): _content(each) for each in reads}
    if any(files.last_change(each) != before for each, before in reads.items()):
        return CachedCircuit(graph, None)  # Nobody can tell which of its contents was loaded.
    facts, arrays = _entry(graph)
    identity = os.urandom(16).hex()
    store(key, facts | {"files": contents, "software": _software(), "identity": identity}, arrays)
    return CachedCircuit(graph, identity)


def _content(path: Path) -> list[str] | None:
    """The file's real path and its digest. The path counts because `load` looks in a link's target folder."""
    with suppress(OSError, RuntimeError):
        if path.is_file():
            with path.open("rb") as file:
                return [str(path.resolve()), hashlib.file_digest(file, "sha256").hexdigest()]
    return None


@cache
def _software() -> str:
    """A digest of pclang's source and libraries. Its own version would miss local edits."""
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {llvmlite.__version__}".encode())
    for module in sorted(Path(files.__file__).parent.rglob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()


def _entry(graph: Graph) -> tuple[dict[str, Any], list[NDArray[Any]]]:
    domains = {id(variable.domain): variable.domain for variable in graph.variables}
    numbers, origin = {key: number for number, key in enumerate(domains)}, graph.origin
    facts = {
        "name": graph.name,
        "domains": list(map(_domain_facts, domains.values())),
        "variables": [(variable.name, numbers[id(variable.domain)]) for variable in graph.variables],
        "claims": sorted(graph.claims),
        "log_mass": graph.log_mass,
        "is_proved": graph.proved_children is graph.children,
        "origin": origin and (origin.path, list(origin.names.items())),
    }
    arrays = [getattr(graph, name) for name in ARRAY_FIELDS] + ([origin.lines] if origin else [])
    return facts, [
        each if each.dtype.kind == "f" else each.astype(np.min_scalar_type(-2 - each.max(initial=0)))
        for each in arrays
    ]


def _domain_facts(domain: Domain) -> dict[str, Any]:
    facts, states = {field.name: getattr(domain, field.name) for field in fields(domain)}, domain.states
    return (
        facts | {"states": {"range": [states.start, states.stop, states.step]}}
        if type(states) is range
        else facts
    )


def _domain(facts: dict[str, Any]) -> Domain:
    states = facts["states"]
    return replace(Domain(**facts), states=range(*states["range"]) if type(states) is dict else tuple(states))


def _graph(facts: dict[str, Any], stored: list[NDArray[Any]]) -> Graph:
    arrays: list[Any] = [each if each.dtype.kind == "f" else each.astype(np.int64) for each in stored]
    domains, origin = list(map(_domain, facts["domains"])), facts["origin"]
    graph = Graph(
        name=facts["name"],
        variables=tuple(Variable(name, domains[number]) for name, number in facts["variables"]),
        claims=frozenset(facts["claims"]),
        origin=origin and Origin(origin[0], arrays[-1], dict(origin[1])),
        log_mass=facts["log_mass"],
        **dict(zip(ARRAY_FIELDS, arrays, strict=False)),
    )
    return replace(graph, proved_children=graph.children) if facts["is_proved"] else graph
