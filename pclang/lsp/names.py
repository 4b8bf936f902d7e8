"""What the name under the cursor stands for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from pclang.circuit.families import BY_NAME
from pclang.frontend import Program
from pclang.frontend.interpreter import lookup
from pclang.frontend.interpreter.definitions import Definition
from pclang.syntax import Source, tree


class Reference(NamedTuple):
    name: tree.Name
    target: Definition | tree.Name | None
    """A definition; a parameter or loop variable, where it is bound; or None for what the file lacks."""
    is_called: bool = False


def reference_at(program: Program, offset: int) -> Reference | None:
    """The cursor may also stand just after the name."""
    node = _child_at(list(program.module.statements), offset)
    parent, local, in_plain_leaf = node, dict[str, tree.Name](), False
    while node is not None and not isinstance(node, tree.Name):
        parent, node = node, _child_at(list(tree.children(node)), offset)
        local |= _bound_by(parent, node)
        in_plain_leaf |= isinstance(parent, tree.PlainLeaf)
        if _names_a_parameter(parent, node, offset):
            return None
    if node is None:
        return None
    is_called = isinstance(parent, tree.Call) and node is parent.function
    if isinstance(node, tree.Member):
        return _in_member(program, node, offset, is_called)
    if node.name in local and not is_called:
        return Reference(node, local[node.name])
    # The front end knows which words are uses: `E` in `E(X)` is none, even if a variable is called so.
    definition = program.definitions.get(node.name)
    is_leaf_variable = (
        in_plain_leaf and not is_called
    )  # A run of such leaves notes only its first use of a name.
    if definition and (
        is_leaf_variable or definition.name is node or any(use.name is node for use in definition.uses)
    ):
        return Reference(node, definition, is_called)
    is_label = isinstance(parent, tree.Root) and node.end <= parent.name.end
    return None if is_label else Reference(node, None, is_called)


def _in_member(program: Program, node: tree.Member, offset: int, is_called: bool) -> Reference:
    """For the word of `part.name` that the cursor is on."""
    path = [name for name in node.path if name.start <= offset]
    found = lookup.member(replace(node, path=path), program.evaluator.names, ())
    return Reference(
        path[-1], found if isinstance(found, Definition) else None, is_called and path == node.path
    )


def home_of(program: Program, target: Definition | tree.Name) -> tuple[Source, tree.Syntax]:
    """The text that defines it, and the place there. An import, and a variable of one, lead to that file."""
    name = target.name if isinstance(target, Definition) else target
    if isinstance(target, Definition) and isinstance(target.statement, tree.Import):
        owner = program.definitions.get(target.statement.name.name)
        if part := target.part or (owner and owner.part):
            names = part.outline() if target.kind == "var" else None
            if (
                names
                and (inner := names.definitions.get(name.name))
                and isinstance(inner.statement, tree.VarStatement)
            ):
                return home_of(program, inner)
            return Source("", str(part.imported.path)), tree.Syntax(0, 0)
    source = program.evaluator.work.reporter.source_of(name)
    return source, tree.Syntax(name.start - source.base, name.end - source.base)


def _child_at(children: list[tree.Syntax], offset: int) -> tree.Syntax | None:
    touching = [child for child in children if child.start <= offset <= child.end]
    return max(touching, key=lambda child: (isinstance(child, tree.Name), child.start), default=None)


def _names_a_parameter(parent: tree.Syntax, child: tree.Syntax | None, offset: int) -> bool:
    """Whether the cursor is on the `sd` of a leaf's `sd=3`."""
    is_leaf = isinstance(parent, tree.Call) and parent.function.name in (*BY_NAME, "Choice")
    return is_leaf and isinstance(child, tree.Equation) and offset <= child.left.end


def _bound_by(parent: tree.Syntax, child: tree.Syntax | None) -> Mapping[str, tree.Name]:
    """The local names that `parent` gives to this child of it."""
    if isinstance(parent, tree.Let) and child is not parent.name:
        return {parameter.name: parameter for parameter in parent.parameters}
    if isinstance(parent, tree.Comprehension) and child is not None:
        loops = (clause for clause in parent.clauses if isinstance(clause, tree.For))
        visible = [loop for loop in loops if child is parent.item or loop.end <= child.start]
        return {name.name: name for loop in visible for name in tree.bound_names(loop.target)}
    if isinstance(parent, tree.For) and child is parent.target:
        return {name.name: name for name in tree.bound_names(parent.target)}
    if isinstance(parent, tree.VarStatement) and child is not None and child is parent.draw:
        indices = [
            size.target for each in parent.declared for size in each.sizes if isinstance(size, tree.For)
        ]
        return {name.name: name for index in indices for name in tree.bound_names(index)}
    return {}
