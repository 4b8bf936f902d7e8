"""The mistakes of a name that is not defined, or is not called as it was defined."""

import re
from collections.abc import Container, Iterable, Mapping
from itertools import chain, pairwise

from pclang.diagnostics import Mistake, Repair, plural
from pclang.frontend.interpreter.definitions import Definition, Names
from pclang.frontend.mistakes import suggest
from pclang.frontend.semantics import builtins, leaves
from pclang.frontend.semantics.values import Var
from pclang.syntax import tree
from pclang.syntax.literals import quote
from pclang.syntax.tree import Syntax

_OTHER_NAMES = {
    "True": "true",
    "False": "false",
    "float": "real",
    "int": "count",
    "boolean": "bool",
}
_OTHER_FUNCTIONS = {
    "Gaussian": "Normal",
    "product": "prod",
    "normalise": "normalize",
    "ln": "log",
    "flip": "Bernoulli",
}
_MISSING = {
    "pi": "define it: `let pi = 3.141592653589793`",
    "pow": "a power is written `**`",
    "math": "there are no modules: write `log(x)` for `math.log(x)`",
    "factorial": "write `prod(range(1, n + 1))`, or use `comb(n, k)`",
    "median": 'a query has `P`, `E` and `Var`; the median of X is `model.quantile(rows, "X", [0.5])`',
    "quantile": 'a query has `P`, `E` and `Var`; a quantile of X is `model.quantile(rows, "X", [0.9])`',
    "mode": "a query has `P`, `E` and `Var`; `pclang map` gives the most probable values",
    "mean": "the mean of X is `E(X)`",
    **dict.fromkeys(["sd", "std"], "the standard deviation of X is `sqrt(Var(X))`"),
    **dict.fromkeys(["int", "ceil", "round"], "`floor(x)` rounds down, and so does `a // b`"),
    **dict.fromkeys(["str", "string"], 'a domain of strings lists them, as in `{"a", "b"}`'),
}


def wrong_arguments(definition: Definition, place: Syntax, given: int) -> Mistake:
    signature = f"{definition.name.name}({', '.join(definition.parameters)})"
    wanted = plural(len(definition.parameters), "argument")
    message = f"`{signature}` takes {wanted}, but gets {given or 'none'} here"
    return Mistake("type-error", message, place, notes=[("defined here", definition.name)])


def undefined(
    name: tree.Name, what: str, known: Iterable[str], others: Mapping[str, str] = _OTHER_NAMES
) -> Mistake:
    """`others` has our word for each of another language's."""
    mistake = Mistake("undefined-name", f"{what}`{name.name}` is not defined", name)
    if meant := others.get(name.name):
        suggest(mistake, meant)
    elif name.name in _MISSING:
        mistake.help = _MISSING[name.name]
    else:
        mistake.misspelt = name.name, known
        if what:
            mistake.help = f"the families are {', '.join(f'`{family}`' for family in leaves.FAMILIES)}"
    return mistake


def root_name(name: tree.Name, names: Names) -> Mistake | None:
    if name.name != names.root:
        return None
    message = f"`{name.name}` labels the circuit, and is not a definition"
    help = "name the node with `let` to use it again; a query needs no name, as in `P(X = 1)`"
    return Mistake("undefined-name", message, name, help=help)


def unquoted_state(name: tree.Name, names: Names) -> Mistake | None:
    """In a query, `Sky = clear` for `Sky = "clear"`: a shell takes the quotes off."""
    for definition in names.definitions.values():
        var = definition.results.get(())
        var = var[0] if isinstance(var, tuple) and var else var
        if isinstance(var, Var) and var.variable.domain.position(name.name) is not None:
            help = f"did you mean `{quote(name.name)}`? In a shell, put the whole query in single quotes"
            return Mistake("undefined-name", f"`{name.name}` is not defined", name, help=help)
    return None


def unbracketed(name: tree.Name, names: Names) -> Mistake | None:
    """`X1` for `X[1]`."""
    found = re.fullmatch(r"(\w+?)_?([0-9]+)", name.name[:100])
    array = names.definitions.get(found[1]) if found else None
    if not (found and array and isinstance(array.statement, tree.VarStatement)):
        return None
    if not any(each.name is array.name and each.sizes for each in array.statement.declared):
        return None
    return suggest(
        Mistake("undefined-name", f"`{name.name}` is not defined", name), f"{found[1]}[{found[2]}]"
    )


def unquoted_states(domain: tree.Expr, names: Names) -> Mistake | None:
    """`{red, green}` for `{"red", "green"}`."""
    items = domain.items if isinstance(domain, tree.SetDisplay) else []
    words = [item for item in items if isinstance(item, tree.Name)]
    known = (names.definitions, names.unparsed, _OTHER_NAMES)
    if not words or len(words) < len(items) or any(word.name in each for word in words for each in known):
        return None
    mistake = Mistake("undefined-name", "the names in this domain are not defined", domain)
    mistake.help = f"a state is a string, written as in `{quote(words[0].name)}`"
    mistake.repair = Repair("put them in quotes", [(word, quote(word.name)) for word in words])
    return mistake


def after_domain(domain: tree.Expr, names: Names) -> Mistake | None:
    """`var X: real[3]` for `var X[3]: real`, and `var X: bool = …` for `var X: bool ~ …`."""
    match domain:
        case tree.Index(target=tree.Name(name="bool" | "count" | "integer" | "real" as name)):
            if name not in names.definitions:
                help = f"write `var X[3]: {name}`"
                return Mistake("type-error", "an array's size follows its name", domain, help=help)
        case tree.Equation():
            help = "write `~` for the `=`, as in `var X: bool ~ Bernoulli(p=0.5)`"
            return Mistake("type-error", "a variable is drawn with `~`", domain, help=help)
    return None


def not_callable(node: tree.Call, names: Names, scope: Container[str]) -> Mistake | None:
    name = node.function.name
    if node.after_bar:
        return undefined(node.function, "the leaf family ", leaves.FAMILIES, _OTHER_FUNCTIONS)
    if name in scope or name in names.definitions or name in builtins.CONSTANTS:
        help = "is a `*` missing? Items of a list are picked with square brackets"
        return Mistake("type-error", f"`{name}` takes no arguments", node, help=help)
    if name in names.unparsed:
        return None
    functions = (name for name, each in names.definitions.items() if each.parameters)
    return undefined(
        node.function, "", chain(builtins.FUNCTIONS, leaves.FAMILIES, functions), _OTHER_FUNCTIONS
    )


def member(node: tree.Member, names: Names, scope: Container[str]) -> Definition | Mistake | None:
    """The definition that `part.name` stands for, or why there is none. None if that has been reported."""
    first = node.path[0]
    definition = None if first.name in scope else names.definitions.get(first.name)
    if definition is None and first.name not in scope:
        imports = (name for name, each in names.definitions.items() if each.kind == "import")
        return None if first.name in names.unparsed else undefined(first, "", imports)
    for owner, name in pairwise(node.path):
        if definition is None or definition.kind != "import":
            return Mistake("type-error", f"`{owner.name}` is not an import, so it takes no dot", node)
        if (part := definition.part) is None:
            return None
        known = inner.definitions if (inner := part.outline()) else {}
        if name.name not in known and name.name in part.named:
            return Definition("var", name, definition.statement, results={(): part.named[name.name]})
        if (definition := known.get(name.name)) is None:
            mistake = Mistake("undefined-name", f"`{owner.name}` has no definition `{name.name}`", name)
            mistake.misspelt = name.name, chain(known, part.named)
            return mistake
    return definition


def misused_builtin(node: tree.Call, function: builtins.Function) -> Mistake:
    message = f"`{node.function.name}` cannot take {plural(len(node.arguments), 'argument')}"
    return Mistake("type-error", message, node, help=f"write `{function.usage}`")
