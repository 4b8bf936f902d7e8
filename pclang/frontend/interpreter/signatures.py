"""Matching the names of a leaf's parameters to its family, before any value is known."""

from functools import cache

from pclang.circuit.families import Family
from pclang.circuit.families.multivariate import COORDINATE
from pclang.diagnostics import Mistake
from pclang.frontend.mistakes import closest, suggest
from pclang.frontend.semantics.leaves import FAMILIES, LeafMaker
from pclang.syntax import tree

# What other libraries call a parameter, and the names that it may have here.
_SYNONYMS = {
    **dict.fromkeys(["sd", "sigma", "std", "stdev", "stddev", "scale"], ("sd", "sigma", "scale")),
    **dict.fromkeys(["mean", "mu", "loc"], ("mean", "mu", "loc")),
    **dict.fromkeys(["prob", "probs", "probabilities"], ("p",)),
    **dict.fromkeys(["lambda", "lam"], ("rate",)),
    "alpha": ("a", "shape"),
    "beta": ("b", "rate"),
    "min": ("low",),
    "max": ("high",),
}


@cache
def leaf_maker(family: str, names: tuple[str, ...]) -> LeafMaker:
    return LeafMaker(FAMILIES[family], names)


def as_leaf(call: tree.Call) -> tree.Call:
    """A draw such as `Normal(mean=0, sd=1)`, with its parameters after a bar and no variable before it."""
    return tree.Call(call.start, call.end, call.function, [], list(map(tree.as_named, call.arguments)))


def is_draw(call: tree.Call) -> bool:
    """Whether a call of a family is meant as a draw, and not as a leaf that lacks its bar."""
    first, *others = [isinstance(tree.as_named(each), tree.Equation) for each in call.arguments] or [True]
    return not call.after_bar and (
        first or not (any(others) or isinstance(call.arguments[0], tree.Name | tree.Index))
    )


def parameter_mistakes(family: Family, call: tree.Call, is_drawn: bool) -> list[Mistake]:
    """What is wrong with the names of the parameters after the bar."""
    known = [parameter.name for parameter in family.parameters]
    required = [parameter.name for parameter in family.parameters if parameter.default is None]
    named = ", ".join(f"{name}=…" for name in required)
    over = "[A, B]" if family is COORDINATE else "X"
    usage = f"write `{family.name}({'' if is_drawn else over + ' | '}{named})`"
    if family is COORDINATE and (is_drawn or not call.after_bar or len(call.arguments) != 1):
        message = f"`{family.name}` has a list of variables, then `|`, then its parameters"
        help = "after `~` each variable is drawn on its own: give a `Normal` a mean that reads the others"
        return [Mistake("syntax-error", message, call, help=help if is_drawn else usage)]
    if not is_drawn and (not call.after_bar or len(call.arguments) != 1):
        message = "a leaf has one variable, then `|`, then its parameters"
        return [
            Mistake("syntax-error", message, call, help=f"{usage}, or `{family.name}({named})` after a `~`")
        ]
    mistakes, given, unknown = [], set(), []
    for item in call.after_bar:
        if not (isinstance(item, tree.Equation) and isinstance(item.left, tree.Name)):
            return [Mistake("invalid-parameter", "a family's parameters are always named", item, help=usage)]
        if item.left.name in given:
            mistakes.append(Mistake("invalid-parameter", f"`{item.left.name}` is given twice", item))
        elif item.left.name not in known:
            unknown.append(item.left)
        given.add(item.left.name)
    mistakes += [
        _unknown_parameter(family, name, [each for each in known if each not in given]) for name in unknown
    ]
    if not unknown and (missing := [f"`{name}`" for name in required if name not in given]):
        message = f"`{family.name}` needs {' and '.join(missing)}"
        mistakes.append(Mistake("invalid-parameter", message, call, help=usage))
    return mistakes


def _unknown_parameter(family: Family, name: tree.Name, free: list[str]) -> Mistake:
    mistake = Mistake("invalid-parameter", f"`{family.name}` has no parameter `{name.name}`", name)
    mistake.help = f"it takes {', '.join(f'`{parameter.name}`' for parameter in family.parameters)}"
    synonym = next((each for each in _SYNONYMS.get(name.name, ()) if each in free), None)
    if name.name in ("variance", "var") and "sd" in free:
        mistake.help = "did you mean `sd`? It is the square root of the variance"
    elif name.name in ("scale", "mean") and "rate" in free and family.name != "Poisson":
        mistake.help = "did you mean `rate`? It is 1 / scale"
    elif guess := synonym or closest(name.name, free):
        suggest(mistake, guess)
    return mistake
