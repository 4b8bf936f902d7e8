"""Refusing the queries that a circuit cannot answer exactly."""

from pclang.circuit import Graph
from pclang.errors import NotTractable


def determinism_fault(circuit: Graph) -> str | None:
    """Why the circuit is not known to be deterministic. A mixture over one finite variable does not count."""
    if "deterministic" in circuit.claims:
        return None  # Proved when the circuit was checked.
    from pclang.analysis import determinism

    faults = determinism.check(circuit, first_only=True, exempt_categoricals=True).faults
    return faults[0].explain(circuit) if faults else None


def require_deterministic(circuit: Graph, query: str) -> None:
    if fault := determinism_fault(circuit):
        raise NotTractable(f"{query} is exact only on a deterministic circuit, but {fault}")
