"""A circuit given an event."""

from dataclasses import replace

import numpy as np

from pclang import analysis, knowledge
from pclang.analysis import determinism
from pclang.circuit import Graph
from pclang.circuit.arrays import Bools
from pclang.errors import DataError
from pclang.frontend.queries.answering import Queries
from pclang.knowledge.factors import Reading


def given_event(circuit: Graph, text: str) -> Graph:
    """`text` is what may follow the bar of a query. Every variable stays; a fixed real is a point mass."""
    try:
        factors, given = Queries.over(circuit).event(text)
        compiled = knowledge.compile_circuit(factors, given)
    except knowledge.Impossible:
        raise DataError(f"the event `{' '.join(text.split())}` is impossible under this circuit") from None
    result = analysis.verify(compiled.finish(factors.builder, circuit.name, circuit.variables))
    result = replace(result, log_mass=circuit.log_mass + result.log_mass)
    if "deterministic" in circuit.claims and not compiled.repeats_terms:
        is_proved = determinism.check(result, first_only=True)
        return replace(result, claims=frozenset(["deterministic"])) if is_proved else result
    return result


def columns_read(circuit: Graph, text: str) -> Bools:
    """Which variables an event depends on."""
    factors, given = Queries.over(circuit).event(text)
    columns = [maker.column for maker in factors.makers.values() if type(maker) is Reading]
    return np.isin(np.arange(len(circuit.variables)), [*columns, *given.points])
