"""What takes two circuits: their product, their divergence, and how they differ."""

import math
import operator
from typing import TYPE_CHECKING, Literal, overload

from pclang import formats
from pclang.api.circuit import Circuit
from pclang.circuit import Graph
from pclang.errors import NotTractable
from pclang.files import StrPath

if TYPE_CHECKING:
    from pclang.api.model import Model
    from pclang.comparison.sampled import Estimate
    from pclang.comparison.verdict import ModelDifference

    Given = Graph | Model | StrPath


def multiply(a: "Given", b: "Given", *, name: str = "product") -> Circuit:
    """The normalised product of two circuits, models or files, over the variables of both.

    It is exact, or raises `NotTractable`. The result's `log_evidence` is the log of what it was divided by.
    """
    from pclang.transforms import multiplication

    return Circuit.of(multiplication.multiply(_graph(a), _graph(b), name))


@overload
def kl(a: "Given", b: "Given", *, approximate: Literal[False] = False) -> float: ...
@overload
def kl(
    a: "Given", b: "Given", *, approximate: Literal[True], samples: int = ..., seed: int = ...
) -> "Estimate": ...
def kl(
    a: "Given", b: "Given", *, approximate: bool = False, samples: int = 100_000, seed: int = 0
) -> "float | Estimate":
    """The divergence KL(a ‖ b) in nats: the mean of log a - log b over the rows of `a`.

    It is exact, or raises `NotTractable`. With `approximate`, the result is the `value` and `standard_error`
    of an estimate from so many `samples`.
    """
    from pclang.api.model import compile
    from pclang.comparison import sampled, verdict

    first, second = _graph(a), _graph(b)
    if approximate:
        if operator.index(samples) < 2:
            raise ValueError(f"an estimate needs at least 2 samples, not {samples}")
        return sampled.CompiledPair(verdict.side_by_side(first, second), compile, seed).kl(samples)
    try:
        return verdict.exact_kl(first, second)
    except NotTractable as error:
        raise NotTractable(
            f"{error}. For an estimate with its standard error, pass approximate=True."
        ) from None


def diff(old: "Given", new: "Given", *, threshold: float | None = None, seed: int = 0) -> "ModelDifference":
    """Prove that two circuits are the same distribution, or show where and by how much they differ.

    With a `threshold`, a divergence of at most so many nats has the verdict "within threshold".
    """
    from pclang.api.model import compile
    from pclang.comparison.verdict import compare

    if threshold is not None and not 0 <= threshold < math.inf:
        raise ValueError(f"threshold must be a finite number from 0, not {threshold}")
    return compare(_graph(old), _graph(new), compile, threshold, seed)


def _graph(given: "Given") -> Graph:
    graph = getattr(given, "circuit", given)
    return graph if isinstance(graph, Graph) else formats.load(given)  # type: ignore[arg-type]
