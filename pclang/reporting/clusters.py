"""A circuit's main clusters: the terms of its top sums, as far down as they differ."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pclang.analysis import Scopes
from pclang.circuit import PRODUCT, SUM, Graph
from pclang.drawing.contrasts import contrasts, rows_through

_MOST_CLUSTERS = 6
_MOST_SPLITS = 12
_LEAST_SHARE = 0.02


class Cluster(NamedTuple):
    share: float
    traits: list[str]
    """What sets it apart from all the model's rows."""


@dataclass(frozen=True)
class _Candidate:
    share: float
    choices: dict[int, int]
    """The edge that it takes at each sum above it."""
    factors: tuple[int, ...]


def main_clusters(circuit: Graph) -> list[Cluster]:
    """The largest first. There are none if the circuit mixes no terms that differ."""
    scopes, columns = Scopes(circuit), range(len(circuit.variables))
    parts = [_Candidate(1.0, {}, (circuit.root,))]
    done: list[_Candidate] = []
    for _ in range(_MOST_SPLITS):
        room = _MOST_CLUSTERS - len(parts) - len(done)
        if not parts or room < 1:
            break
        part = parts.pop(int(np.argmax([part.share for part in parts])))
        sums = _sums(circuit, part.factors)
        node = max(sums, key=scopes.size, default=None)
        if node is None or (scopes.size(node) == 1 < len(columns)):
            done.append(part)
            continue
        edges = np.arange(circuit.num_edges)[circuit.edges(node)]
        edges = edges[np.argsort(-circuit.weights[edges], kind="stable")].tolist()
        rest = tuple(other for other in sums if other != node)
        terms = [
            _Candidate(
                part.share * circuit.weights[edge],
                part.choices | {node: edge},
                (*rest, circuit.children[edge]),
            )
            for edge in edges[: room + 1]
        ]
        terms = [terms[0], *(term for term in terms[1:] if term.share >= _LEAST_SHARE)]
        first, *others = (rows_through(circuit, term.choices) for term in terms)
        if not any(contrasts(rows, first, circuit.variables, columns, 1) for rows in others):
            # These are several learners' models of the same rows, or all but one are rare. Follow the first.
            parts.append(replace(terms[0], share=part.share) if others else terms[0])
        elif circuit.weights[edges[: len(terms)]].sum() < 0.8 and len(parts) + len(done):
            done.append(part)  # There is no room for its terms.
        else:
            parts += terms
    everything = rows_through(circuit, {})
    clusters = []
    for part in sorted(parts + done, key=lambda part: -part.share) if len(parts + done) > 1 else ():
        traits = contrasts(rows_through(circuit, part.choices), everything, circuit.variables, columns, 4)
        clusters.append(Cluster(float(part.share), [trait.words for trait in traits]))
    return clusters


def _sums(circuit: Graph, factors: tuple[int, ...]) -> list[int]:
    """The sums among these nodes, and among the factors of those that are products."""
    sums, waiting = [], list(map(int, factors))
    while waiting:
        node = waiting.pop()
        if circuit.kinds[node] == SUM:
            sums.append(node)
        elif circuit.kinds[node] == PRODUCT:
            waiting += circuit.children[circuit.edges(node)].tolist()
    return sums
