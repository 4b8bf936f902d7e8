"""Leaves as text: one at a time, or a run of like ones as a comprehension."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from pclang.circuit import Graph
from pclang.circuit.arrays import Ints
from pclang.circuit.families import BY_NAME, FAMILIES, Family
from pclang.circuit.families.multivariate import COORDINATE
from pclang.circuit.joint_leaves import parameter_places
from pclang.frontend.printing.param_text import NumberWriter
from pclang.frontend.printing.source_writer import SourceWriter
from pclang.frontend.printing.spelling import Declarations, Spelled, spell

INDICATOR, UNIFORM = BY_NAME["Indicator"], BY_NAME["Uniform"]
_SHORT_LIST = 8


class PrintableLeaf(NamedTuple):
    family: Family
    variable: int
    arguments: dict[str, Any]


class LeafWriter:
    def __init__(
        self, circuit: Graph, declarations: Declarations, writer: SourceWriter, numbers: NumberWriter
    ) -> None:
        self.writer, self._circuit, self._numbers = writer, circuit, numbers
        self._declarations = declarations
        self._domains = [variable.domain for variable in circuit.variables]
        self._families: list[int] = circuit.leaf_families.tolist()
        self._variables: list[int] = circuit.leaf_variables.tolist()
        self._starts: list[int] = circuit.parameter_starts.tolist()
        self._parameters: list[float] = circuit.parameters.tolist()

    def is_indicator(self, node: int) -> bool:
        family = FAMILIES[self._families[node]] if self._families[node] >= 0 else None
        return family is INDICATOR or (family is UNIFORM and self.read(node).family is INDICATOR)

    def read(self, node: int) -> PrintableLeaf:
        family, variable = FAMILIES[self._families[node]], self._variables[node]
        numbers = self._parameters[self._starts[node] : self._starts[node + 1]]
        if family is INDICATOR:
            return PrintableLeaf(family, variable, {"value": self._domains[variable].value(numbers[0])})
        domain = self._domains[variable]
        if family is UNIFORM and domain.step and domain.recording:
            value = float(domain.recording.record(numbers[0]))
            if domain.interval(value) == tuple(numbers):
                return PrintableLeaf(INDICATOR, variable, {"value": domain.value(value)})
        arguments: dict[str, Any] = family.unpack(numbers)
        if self._circuit.bindings:
            spelled = iter(self._numbers.spelled(self._circuit.parameter_numbers(node)))
            for name, _, is_list, _ in family.parameters:
                if is_list:
                    arguments[name] = [next(spelled) for _ in arguments[name]]
                elif type(number := next(spelled)) is Spelled:
                    arguments[name] = number
        return PrintableLeaf(family, variable, arguments)

    def likeness(self, leaf: PrintableLeaf) -> Hashable:
        """Equal for leaves that can share a comprehension."""
        return leaf.family, *leaf.arguments

    def one(self, leaf: PrintableLeaf) -> str:
        domain, written = self._domains[leaf.variable], {}
        for name, value in leaf.arguments.items():
            if type(value) is list and len(value) <= _SHORT_LIST and domain.kind == "labels":
                pairs = (f"{spell(state)}: {spell(p)}" for state, p in zip(domain.states, value, strict=True))
                written[name] = "{" + ", ".join(pairs) + "}"
            else:
                written[name] = spell(value)
        return _spell_leaf(leaf.family, self._declarations.references[leaf.variable], written)

    def joint(self, coordinates: Ints) -> str:
        """A `MultivariateNormal`, from all its coordinates."""
        circuit = self._circuit
        over = ", ".join(self._declarations.references[self._variables[leaf]] for leaf in coordinates)
        _, rows = parameter_places(circuit, coordinates)
        numbers = [self._numbers.spelled(circuit.parameter_numbers(leaf)) for leaf in coordinates]
        columns = (rows[0] - circuit.parameter_starts[coordinates[0]]).tolist()
        mean = spell([row[1] for row in numbers])
        cov = spell([[row[column] for column in columns] for row in numbers])
        return f"{COORDINATE.name}([{over}] | mean={mean}, cov={cov})"

    def generator(self, owner: str, run: list[PrintableLeaf]) -> str:
        """A comprehension without its brackets, over lists that are named after `owner`."""
        variable = self._variable_column(owner, [leaf.variable for leaf in run])
        written = {name: self.writer.column(owner, name, _column(run, name)) for name in run[0].arguments}
        return f"{_spell_leaf(run[0].family, variable, written)} for {self.writer.i} in range({len(run)})"

    def _variable_column(self, owner: str, variables: list[int]) -> str:
        writer = self.writer
        elements = [self._declarations.elements[variable] or ("", 0) for variable in variables]
        array, first = elements[0]
        if not array or any(other != array for other, _ in elements):
            listed = ", ".join(self._declarations.references[variable] for variable in variables)
            return f"{writer.let(f'{owner}_over', f'[{listed}]')}[{writer.i}]"
        positions = [position for _, position in elements]
        if positions == list(range(first, first + len(positions))):
            return f"{array}[{writer.offset(first)}]"
        return f"{array}[{writer.column(owner, 'over', positions)}]"


def _column(run: list[PrintableLeaf], name: str) -> list[Any]:
    return [leaf.arguments[name] for leaf in run]


def _spell_leaf(family: Family, variable: str, arguments: dict[str, str]) -> str:
    if family is INDICATOR:
        return f"[{variable} = {arguments['value']}]"
    return f"{family.name}({variable} | {', '.join(f'{name}={value}' for name, value in arguments.items())})"
