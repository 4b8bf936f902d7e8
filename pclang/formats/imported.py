"""What reading a model's file gives, and the last step for the models that need the knowledge compiler."""

from typing import NamedTuple

from pclang import knowledge
from pclang.circuit import Graph
from pclang.formats.source import ModelOptions, ModelSource


class Imported(NamedTuple):
    circuit: Graph
    log_z: float
    """What normalising took away: the file's own value is `log_prob + log_z`."""
    normalized: bool
    """Whether the model was divided by its total mass. If not, `log_z` is 0."""


def compile_factors(
    factors: "knowledge.FactorGraph",
    source: ModelSource,
    name: str,
    options: ModelOptions,
    if_impossible: Exception,
) -> Graph:
    """The checked circuit of the product of the factors. It is deterministic unless a choice is hidden."""
    try:
        compiled = knowledge.compile_circuit(factors, progress=options.progress)
    except knowledge.Impossible:
        raise if_impossible from None
    except knowledge.TooWide as error:
        help = "`--max-edges` (`max_edges=` in Python) raises the limit"
        raise source.error(str(error), "limit-exceeded", help) from None
    claims = ["deterministic"] * (len(factors.shown) == len(factors.sizes))
    return source.verify(compiled.finish(factors.builder, name, factors.variables, claims))
