"""What is known about the name or the node under the cursor, as Markdown."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from pclang.analysis import Scopes, decomposability, determinism, smoothness, structure
from pclang.analysis.overlaps import Overlap
from pclang.circuit import LEAF, SUM, Graph
from pclang.circuit.families import FAMILIES, Family
from pclang.circuit.families.multivariate import COORDINATE
from pclang.diagnostics import first_of, plural, printable
from pclang.frontend import Program
from pclang.frontend.interpreter.definitions import Definition
from pclang.frontend.semantics import builtins, leaves
from pclang.frontend.semantics.values import FAULT, SCALAR, Node, StoryValue, Var, show
from pclang.frontend.stories.values import cases_of
from pclang.lsp.names import reference_at
from pclang.syntax import tree
from pclang.syntax.literals import spell_name

_LISTED = 8
USAGES = {"P": "P(EVENT | EVENT)", "E": "E(X | EVENT)", "Var": "Var(X | EVENT)", "Choice": "Choice(of=items)"}


def hover(program: Program, offset: int) -> tuple[str, tree.Syntax] | None:
    """The text, and the stretch of the file that it is about."""
    reference = reference_at(program, offset)
    if reference is None:
        return _made_at(program, offset)
    name, target, is_called = reference
    if isinstance(target, Definition):
        return _definition(program, target), name
    if is_called and name.name in leaves.FAMILIES:
        family = leaves.FAMILIES[name.name]
        return f"{_block(family_usage(family))}\n\nA leaf over {family.domain_words}.", name
    if is_called and name.name in builtins.FUNCTIONS:
        return _block(builtins.FUNCTIONS[name.name].usage), name
    if is_called and name.name in USAGES:
        return _block(USAGES[name.name]), name
    return _made_at(program, offset)


def family_usage(family: Family) -> str:
    spelled = (
        f"{each.name}={'…' if each.default is None else show(each.default)}" for each in family.parameters
    )
    return f"{family.name}({'[A, B]' if family is COORDINATE else 'X'} | {', '.join(spelled)})"


def signature(definition: Definition) -> str:
    """A definition's first words, with its value if that is no node."""
    heading = f"{definition.kind} {spell_name(definition.name.name)}"
    value = definition.results.get((), FAULT)
    if definition.parameters:
        heading += f"({', '.join(map(spell_name, definition.parameters))})"
    if isinstance(statement := definition.statement, tree.Import) and definition.kind == "import":
        return f"{heading} = {show(statement.path.value)}"
    if definition.kind == "var":
        while isinstance(value, tuple) and value:
            heading, value = f"{heading}[{len(value)}]", value[0]
        return f"{heading}: {show(value.variable.domain)}" if isinstance(value, Var) else heading
    if definition.is_draw:
        return f"{heading} ~ …"
    return heading if value is FAULT or isinstance(value, Node | StoryValue) else f"{heading} = {show(value)}"


def _definition(program: Program, definition: Definition) -> str:
    values: list[Any] = [*definition.results.values(), *definition.results_by_mode.values()]
    nodes = [value.number for value in values if isinstance(value, Node)]
    paragraphs = [_block(signature(definition)), *_nodes(program, nodes)]
    if definition.part:
        paragraphs.append(f"Variables: {_listed([var.variable.name for var in definition.part.variables])}")
    elif values and not definition.parameters and isinstance(value := values[-1], StoryValue):
        known = [show(each) for each in cases_of(value) if isinstance(each, SCALAR)]
        kind = value.description[0].upper() + value.description[1:]
        paragraphs.append(f"{kind}: {_listed(known)}" if known else f"{kind}.")
    return "\n\n".join(paragraphs)


def _listed(names: Sequence[str]) -> str:
    return first_of([_code(name) for name in names[:_LISTED]], len(names))


def _made_at(program: Program, offset: int) -> tuple[str, tree.Syntax] | None:
    """About the innermost sum, product or leaf here. On the `circuit` statement's first words, the root."""
    for statement in program.module.statements:
        if not (isinstance(statement, tree.Root) and statement.start <= offset <= statement.name.end):
            continue
        if (circuit := program.circuit) and program.graph is not circuit:
            size = f"**Compiled to {circuit.num_nodes:,} nodes and {circuit.num_edges:,} edges**"
            return f"{size}\n\nProperties: {', '.join(_properties(circuit, Scopes(circuit)))}", statement.name
        if len(program.built):
            return "\n\n".join(_nodes(program, [int(program.built[-1])])), statement.name
    places = program.evaluator.work.places
    covering = [number for number, place in enumerate(places) if place.start <= offset < place.end]
    if not covering:
        return None
    innermost = min((places[number] for number in covering), key=lambda place: place.end - place.start)
    return "\n\n".join(_nodes(program, [n for n in covering if places[n] is innermost])), innermost


def _nodes(program: Program, numbers: list[int]) -> Iterator[str]:
    """Paragraphs about the nodes that one piece of text made. In a recursion, the last is the largest."""
    if not numbers:
        return
    work, number = program.evaluator.work, max(numbers)
    if (count := len(set(numbers))) > 1:
        invocation = work.invocations[number]
        made_in = f", in {_code(str(invocation))}" if invocation and invocation.arguments else ""
        yield f"This makes {count:,} nodes. The last{made_in}:"
    below = work.builder.reachable(number)
    circuit = work.builder.finish(number, "", [var.variable for var in work.variables])
    scopes = Scopes(circuit)
    names = [_code(circuit.variables[each].name) for each in islice(scopes.variables(circuit.root), _LISTED)]
    yield f"**{_kind(circuit)}**"
    yield f"Scope: {first_of(names, scopes.size(circuit.root))}"
    if not work.stand_ins.isdisjoint(below.tolist()):
        yield "Nothing is proved while there are errors in it."
    else:
        yield f"Properties: {', '.join(_properties(circuit, scopes))}"


def _kind(circuit: Graph) -> str:
    kind, size = circuit.kinds[-1], len(circuit.children[circuit.edges(circuit.root)])
    if kind == LEAF:
        return f"{FAMILIES[circuit.leaf_families[-1]].name} leaf"
    return f"Sum of {plural(size, 'term')}" if kind == SUM else f"Product of {plural(size, 'factor')}"


def _properties(circuit: Graph, scopes: Scopes) -> Iterator[str]:
    is_smooth, is_decomposable = smoothness.check(circuit, scopes), decomposability.check(circuit, scopes)
    yield "smooth" if is_smooth else "not smooth"
    yield "decomposable" if is_decomposable else "not decomposable"
    if is_smooth and is_decomposable:  # The other passes look only at such nodes.
        yield "structured" if structure.check(circuit, scopes) else "not structured"
        match determinism.check(circuit, scopes, first_only=True).faults:
            case [Overlap() as overlap]:
                yield f"not deterministic (two terms overlap at {_code(overlap.spell_witness())})"
            case faults:
                yield "determinism unproved" if faults else "deterministic"


def _fence(text: str, least: int) -> str:
    """More backticks than the text has in a row, so that a name stays text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence, padding = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{padding}{printable(text)}{padding}{fence}"


def _block(text: str) -> str:
    return f"{_fence(text, 3)}pclang\n{printable(text)}\n{_fence(text, 3)}"
