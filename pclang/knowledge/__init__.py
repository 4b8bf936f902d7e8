"""The knowledge compiler: from stories, events, networks and formulas to circuits and to probabilities.

`factors` is its input, and `compiler` has its entry points. They all take the same steps:

1. `selection` keeps what the question depends on, as sparse tables; `propagation` drops impossible states.
2. `attachments` opens the existing circuits whose columns are read, with `pieces` cutting their leaves.
3. `elimination` sums the choices out, in the order that `ordering` finds.

The tables (`potentials`) hold logarithms and `nodes`: of a new circuit (`emission`), or moments, or none.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pclang.knowledge.errors import Impossible, TooWide, limited_to
from pclang.knowledge.factors import Entries, FactorGraph, Given, Progress, dense, fold_values, function

if TYPE_CHECKING:
    from pclang.knowledge.compiler import Compiled, compile_circuit, distribution, example, moments

__all__ = [
    "Compiled",
    "Entries",
    "FactorGraph",
    "Given",
    "Impossible",
    "Progress",
    "TooWide",
    "compile_circuit",
    "dense",
    "distribution",
    "example",
    "fold_values",
    "function",
    "limited_to",
    "moments",
]


def __getattr__(name: str) -> Any:
    """The compiler is imported on first use, since a file that is written node by node never needs it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.compiler"), name)
