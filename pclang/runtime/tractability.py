"""Whether a circuit is deterministic, which some queries need for an exact answer."""

from pclang.circuit import Graph


def determinism_fault(circuit: Graph) -> str | None:
    """Why the circuit is not known to be deterministic. A mixture over one finite variable does not count."""
    if "deterministic" in circuit.claims:
        return None  # Proved when the circuit was checked.
    from pclang.analysis import determinism

    faults = determinism.check(circuit, first_only=True, exempt_categoricals=True).faults
    return faults[0].explain(circuit) if faults else None
