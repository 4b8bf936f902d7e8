"""The `Ties` that a circuit's `param`s make, and the way back from fitted unknowns to the `param`s."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from pclang.circuit import NO_EXPRESSION, Graph, normalized, operations
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.evaluation import Evaluation
from pclang.codegen.params.space import ParamSpace
from pclang.fitting.joints import joint_slots
from pclang.fitting.layout import FitLayout, NoClosedForm
from pclang.fitting.simplexes import LinearForm, LinearForms, Simplex, simplex_of
from pclang.fitting.ties import DerivedSlots, Ties, roles_of

_LEAST_LITERALS = 1e-100  # Literals under `normalize` cannot become 0, only be outweighed.


class Unknowns:
    """Gives each entry that the circuit uses an unknown: alone, or in a simplex."""

    def __init__(self, graph: Graph) -> None:
        assert graph.bindings
        self.graph, self.table = graph, graph.bindings.expressions
        self.slot_expressions = np.concatenate([graph.bindings.weights, graph.bindings.parameters])
        self.roles = roles_of(graph)
        self.forms = LinearForms(self.table)
        self._start: list[float] = []
        self._simplex_numbers: list[int] = []
        self._repeats: list[float] = []
        self._members: dict[Simplex, dict[int | None, int]] = {}
        """The unknown of each entry of a simplex, and of its rest (None)."""
        self.of_entry: dict[int, int] = {}
        self._mirrors: dict[int, int] = {}
        """An entry of a covariance moves with the one across the diagonal."""
        for joint in joint_slots(graph):
            cov = self.slot_expressions[joint.cov]
            for pair in np.column_stack([cov.ravel(), cov.T.ravel()]).tolist():
                if pair[0] > pair[1] >= 0 and all(
                    self.table.operation_of(each) is operations.ENTRY for each in pair
                ):
                    self._mirrors[pair[0]] = pair[1]

    def join(self, simplex: Simplex) -> dict[int | None, int] | None:
        """The simplex's unknowns. None if one of its entries has another use already."""
        if simplex not in self._members:
            if any(entry in self.of_entry for entry, _ in simplex.terms):
                return None
            values = self.table.values
            used = math.fsum(values[entry] * times for entry, times in simplex.terms)
            scale = 1.0 if simplex.literals is None else used + simplex.literals
            number = len(self._members)
            for entry, times in simplex.terms:
                self.of_entry[entry] = self._add(values[entry] / scale, number, times)
            self._members[simplex] = {entry: self.of_entry[entry] for entry, _ in simplex.terms}
            if simplex.has_rest:
                rest = simplex.mass - used if simplex.literals is None else simplex.literals / scale
                self._members[simplex][None] = self._add(
                    rest if rest > 1e-15 or simplex.literals else 0.0, number, 1.0
                )
        return self._members[simplex]

    def lone(self, entry: int) -> int | None:
        """The entry's own unknown. None if it is in a simplex."""
        if (
            entry not in self.of_entry
            and entry in self._mirrors
            and self.lone(self._mirrors[entry]) is not None
        ):
            self.of_entry[entry] = self.of_entry[self._mirrors[entry]]
        if entry not in self.of_entry:
            self.of_entry[entry] = self._add(self.table.values[entry], -1, 1.0)
        return self.of_entry[entry] if self._simplex_numbers[self.of_entry[entry]] < 0 else None

    def _add(self, value: float, simplex: int, repeats: float) -> int:
        self._start.append(value)
        self._simplex_numbers.append(simplex)
        self._repeats.append(repeats)
        return len(self._start) - 1

    def ties(self, unknowns: Ints, factors: Floats, opposites: Ints, derived: DerivedSlots) -> Ties:
        start, repeats = np.array(self._start, dtype=np.float64), np.array(self._repeats, dtype=np.float64)
        masses = np.array([simplex.mass for simplex in self._members], dtype=np.float64)
        simplexes = np.array(self._simplex_numbers, dtype=np.int64)
        return Ties(unknowns, factors, opposites, start, simplexes, repeats, masses, derived)

    def params(self, values: Floats) -> dict[str, Floats]:
        """Every `param`, with the numbers that give the unknowns these values."""
        numbers, start = np.array(self.table.values), np.array(self._start)
        numbers[list(self.of_entry)] = values[list(self.of_entry.values())]
        for simplex, members in self._members.items():
            entries, times = (np.array(column) for column in zip(*simplex.terms, strict=True))
            everyone = list(members.values())
            if np.array_equal(values[everyone], start[everyone]):
                numbers[entries] = self.table.values_of(entries)
            elif simplex.literals:
                numbers[entries] *= simplex.literals / max(values[members[None]], _LEAST_LITERALS)
            elif simplex.has_rest and values[members[None]] < 1e-12 and numbers[entries].any():
                numbers[entries] = _exactly_within(
                    numbers[entries], times, simplex.mass, values[members[None]] > 0
                )
        return {name: np.asarray(numbers[param.entries]) for name, param in self.table.params.items()}


def _exactly_within(items: Floats, times: Floats, mass: float, leaves_some: bool) -> Floats:
    """Rounded so that no subtraction from `mass` rounds: what is left is never negative, and 0 stays 0."""
    grain = math.ulp(mass)
    grains = np.ceil(items / grain)
    largest = np.where(times == times[items > 0].min(), grains, -1).argmax()
    grains[largest] -= np.ceil((math.fsum([*(grains * times), leaves_some, -mass / grain])) / times[largest])
    return np.asarray(grains * grain)


def param_layout(circuit: Graph) -> tuple[FitLayout, Unknowns]:
    """For EM if that has a formula for every use of the circuit's `param`s, and otherwise for gradients."""
    graph = circuit.parametric
    assert graph
    try:
        ties, found = _closed_ties(graph, graph is not circuit)
        return FitLayout(graph, ties, by_gradient=False, is_unnormalized=graph is not circuit), found
    except NoClosedForm:
        return gradient_layout(circuit)


def gradient_layout(circuit: Graph, *, pins_scale: bool = False) -> tuple[FitLayout, Unknowns]:
    """Every entry is an unknown. With `pins_scale`, a total of 1 under `normalize` stays 1."""
    space = ParamSpace(circuit)
    found, evaluation = Unknowns(space.graph), space.evaluation
    simplexes: list[Simplex] = []
    for operation, results, operands in evaluation.stages:
        if operation is operations.UNIT_TOTAL or (pins_scale and operation is operations.TOTAL):
            is_unit = np.abs(space.start[results, 0] - 1) < (
                1.0 if operation is operations.UNIT_TOTAL else 1e-9
            )
            for parts in evaluation.expressions[operands.T[is_unit]].tolist():
                simplex = simplex_of([found.forms[part] for part in parts], is_scaled=False)
                simplexes += simplex[:1] if simplex else []
    # Those with no rest come first: nothing else would keep their totals at 1.
    for each in sorted(simplexes, key=lambda simplex: simplex.has_rest):
        found.join(each)
    entries = evaluation.expressions[: space.slices[-1].stop].tolist()
    for entry in entries:
        found.lone(entry)
    slots = np.flatnonzero(found.slot_expressions != NO_EXPRESSION)
    unknowns = np.array([found.of_entry[entry] for entry in entries])
    positions = evaluation.position(found.slot_expressions[slots])
    none = np.full(len(found.slot_expressions), -1)
    ties = found.ties(
        none,
        np.ones(len(none)),
        none,
        DerivedSlots(evaluation, unknowns, np.ones(len(entries)), slots, positions),
    )
    is_unnormalized = space.graph is not circuit
    return FitLayout(space.graph, ties, by_gradient=True, is_unnormalized=is_unnormalized, space=space), found


def _closed_ties(graph: Graph, is_unnormalized: bool) -> tuple[Ties, Unknowns]:
    """For EM. Weights must be sums of products of shares, and other leaf parameters entries as they stand."""
    found = Unknowns(graph)
    table, expressions = found.table, found.slot_expressions
    unknowns, opposites = np.full((2, len(expressions)), -1)
    factors = np.ones(len(expressions))
    of_share: dict[tuple[int, ...], tuple[int, float]] = {}

    def items(forms: Sequence[LinearForm | None], is_scaled: bool) -> list[tuple[int, float]]:
        """Each probability's unknown, or -1, and its factor."""
        simplex = simplex_of(forms, is_scaled=is_scaled)
        if simplex is None and is_scaled and None not in forms:
            # Dividing by a total that is always 1 does nothing.
            total = reduce(LinearForm.plus, filter(None, forms))
            simplex = simplex_of(forms, is_scaled=False) if total == LinearForm(1.0) else None
        if simplex is None or (members := found.join(simplex[0])) is None:
            raise NoClosedForm
        return [(members[entry] if factor else -1, factor) for entry, factor in simplex[1]]

    def share(number: int) -> tuple[int, float]:
        if table.operation_of(number) is not operations.SHARE:
            raise NoClosedForm
        part, whole = table.operands_of(number)
        if (part, whole) not in of_share:
            parts = table.operands_of(whole)
            each = items([found.forms[part] for part in parts], table.operation_of(whole) is operations.TOTAL)
            of_share.update(zip([(part, whole) for part in parts], each, strict=True))
        return of_share[part, whole]

    bound = np.flatnonzero(expressions != NO_EXPRESSION)
    edges = bound[bound < graph.num_edges]
    for slot in bound[len(edges) :].tolist():
        number, role = int(expressions[slot]), found.roles[slot]
        if role == "shares":
            unknowns[slot], factors[slot] = share(number)
        elif role == "chance":
            form = found.forms[number]
            pair = items([form, form and LinearForm(1.0).plus(form, -1.0)], False)
            (unknowns[slot], factors[slot]), (opposites[slot], other_factor) = pair
            if other_factor != 1 or factors[slot] != 1:
                raise NoClosedForm
        elif (
            role
            and table.operation_of(number) is operations.ENTRY
            and (own := found.lone(number)) is not None
        ):
            unknowns[slot] = own
        else:
            raise NoClosedForm

    shares = [(number, *share(number)) for number in _factors_of(found, expressions[edges])]
    given = np.array([each for each in shares if each[1] >= 0]).reshape(-1, 3).T
    evaluation = Evaluation(table, given[0].astype(np.int64), expressions[edges])
    derived = DerivedSlots(
        evaluation, given[1].astype(np.int64), given[2], edges, evaluation.position(expressions[edges])
    )
    ties = found.ties(unknowns, factors, opposites, derived)
    if is_unnormalized and _changes_mass(graph, ties):
        raise NoClosedForm
    return ties, found


def _factors_of(found: Unknowns, weights: Ints) -> list[int]:
    """What these expressions add up and multiply, apart from constants."""
    table, waiting, factors = found.table, np.unique(weights).tolist(), []
    seen = set(waiting)
    for number in waiting:
        operation = table.operation_of(number)
        if operation in (operations.ADD, operations.MULTIPLY):
            waiting += (new := set(table.operands_of(number)) - seen)
            seen |= new
        elif operation is not operations.CONSTANT or table.values[number] < 0:
            factors.append(number)
    return factors


def _changes_mass(graph: Graph, ties: Ties) -> bool:
    """Whether the graph's mass depends on the unknowns, as that of a network does only given a condition."""
    shaken = np.random.default_rng(0).uniform(0.5, 1.5, len(ties.start)) * (ties.start > 0)
    other = ties.apply(graph, ties.shared_out(shaken, ties.start))
    return not math.isclose(normalized(other).log_mass, normalized(graph).log_mass, abs_tol=1e-9)
