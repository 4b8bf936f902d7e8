"""`pclang info`: what a circuit is made of, and what can be proved of it."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import click
import numpy as np

from pclang import formats
from pclang.analysis import Fault, Scopes, Verdict, determinism, structure
from pclang.analysis.overlaps import Unproved
from pclang.circuit import LEAF, Domain, Graph, Variable
from pclang.circuit.families import FAMILIES
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.joint_leaves import is_written_leaf
from pclang.diagnostics import plural
from pclang.drawing.labels import shorten, visible
from pclang.syntax.literals import spell_value

_LISTED_VARIABLES = 30
_LISTED_STATES = 8
_NUMBERED = re.compile(r"(.*\D|)(\d{1,9})(\]?)", re.DOTALL)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--all", "everything", is_flag=True, help="List every variable and state, however many.")
def command(file: Path, everything: bool) -> None:
    """Show a circuit's size, variables and proved properties."""
    circuit = formats.load(file)
    click.echo(f"circuit {visible(circuit.name)}")
    _section("Size", _size(circuit))
    if everything:
        rows = [(variable.name, str(variable.domain)) for variable in circuit.variables]
    else:
        rows = _summarise(circuit.variables)
    _section(f"Variables ({len(circuit.variables):,})", rows)
    _section("Properties", list(_properties(circuit)))


def _section(title: str, rows: list[tuple[str, str]]) -> None:
    width = max(len(shorten(visible(label))) for label, _ in rows)
    lines = (f"  {visible(label):{width}}  {visible(text)}".rstrip() for label, text in rows)
    click.echo("\n".join(["", title, *lines]))


def _size(circuit: Graph) -> list[tuple[str, str]]:
    is_leaf = is_written_leaf(circuit)
    leaves, (_, products, sums) = (
        int(is_leaf.sum()),
        np.bincount(circuit.kinds[~is_leaf], minlength=3).tolist(),
    )
    numbers = np.where(circuit.kinds == LEAF, circuit.leaf_families, FAMILIES.index(COORDINATE))
    uses = np.bincount(numbers[is_leaf]).tolist()
    families = ", ".join(f"{used:,} {FAMILIES[family].name}" for family, used in enumerate(uses) if used)
    return [
        ("nodes", f"{circuit.num_nodes:,} ({plural(sums, 'sum')}, {plural(products, 'product')})"),
        ("leaves", f"{leaves:,} ({families})"),
        ("edges", f"{circuit.num_edges:,}"),
        ("depth", f"{_depth(circuit):,}"),
    ]


def _depth(circuit: Graph) -> int:
    starts, children = circuit.child_starts.tolist(), circuit.children.tolist()
    depths = [0] * circuit.num_nodes
    for node in np.flatnonzero(circuit.kinds != LEAF).tolist():
        depths[node] = 1 + max(map(depths.__getitem__, children[starts[node] : starts[node + 1]]))
    return depths[-1]


def _summarise(variables: Sequence[Variable]) -> list[tuple[str, str]]:
    """One row for each run like `X[0]`, `X[1]`, … over one domain, and only so many rows."""

    def run_of(position: int) -> object:
        match = _NUMBERED.fullmatch(variables[position].name)
        return (
            (match[1], int(match[2]) - position, match[3], variables[position].domain) if match else position
        )

    rows: list[tuple[str, str]] = []
    for _, positions in groupby(range(len(variables)), run_of):
        run = list(positions)
        if len(rows) >= _LISTED_VARIABLES:
            return [*rows, ("…", f"and {len(variables) - run[0]:,} more; `--all` lists them")]
        names = [variables[position].name for position in run]
        domain = _short_domain(variables[run[0]].domain)
        rows += [(name, domain) for name in (names if len(run) < 4 else [f"{names[0]} … {names[-1]}"])]
    return rows


def _short_domain(domain: Domain) -> str:
    if len(domain.states) <= _LISTED_STATES or isinstance(domain.states, range):
        return str(domain)
    first = ", ".join(map(spell_value, domain.states[: _LISTED_STATES - 2]))
    return f"{{{first}, …}} ({len(domain.states):,} states)"


def _properties(circuit: Graph) -> Iterator[tuple[str, str]]:
    # Loading has proved these two, and the claims.
    yield "smooth", "yes"
    yield "decomposable", "yes"
    scopes = Scopes(circuit)
    if "structured" in circuit.claims:
        yield "structured", "yes, as claimed"
    else:
        yield from _outcome("structured", circuit, structure.check(circuit, scopes))
    if "deterministic" in circuit.claims:
        yield "deterministic", "yes, as claimed"
    else:
        yield from _outcome("deterministic", circuit, determinism.check(circuit, scopes, first_only=True))


def _outcome(name: str, circuit: Graph, verdict: Verdict[Fault]) -> Iterator[tuple[str, str]]:
    if verdict.holds:
        yield name, "yes"
    else:
        yield name, "unproved" if isinstance(verdict.faults[0], Unproved) else "no"
        yield "", verdict.faults[0].explain(circuit)
