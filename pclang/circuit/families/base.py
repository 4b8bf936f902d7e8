"""What a leaf family must say about itself. Leaves speak of cells (see `variables`), never of values."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit.arrays import Bools, Floats, Ints, select_segments
from pclang.circuit.families.estimation import Bins, Moments, Role
from pclang.circuit.families.formula import Constants, Lanes, Math
from pclang.circuit.families.parameters import Parameter, invalid_parameter, spell
from pclang.circuit.families.shortcuts import Shortcut
from pclang.circuit.variables import Domain
from pclang.diagnostics import Mistake

__all__ = ["Arguments", "Family", "Leaves", "Parameter"]

Arguments = Mapping[str, float | Sequence[float]]


class Leaves(NamedTuple):
    """Leaves of one family over one domain. Leaf i has `numbers[starts[i]:starts[i + 1]]`."""

    domain: Domain
    starts: Ints
    numbers: Floats

    @classmethod
    def of_columns(cls, domain: Domain, *columns: Any) -> "Leaves":
        """Leaves that have one number from each column."""
        table = np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float64)
        return cls(domain, np.arange(0, table.size + 1, len(columns)), table.ravel())

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def columns(self, width: int) -> Floats:
        """A row for each of the `width` numbers that every leaf has."""
        return self.numbers.reshape(self.size, width).T

    def select(self, chosen: Ints) -> "Leaves":
        starts, positions = select_segments(self.starts, chosen)
        return Leaves(self.domain, starts, self.numbers[positions])

    def tables(self) -> Iterator[tuple[Ints, Floats]]:
        """For each length in use, the leaves that have so many numbers, and a row of them for each."""
        lengths = np.diff(self.starts)
        if self.size and lengths.min() == lengths.max():
            yield np.arange(self.size), self.numbers[: self.starts[-1]].reshape(self.size, lengths[0]).copy()
            return
        for length in np.unique(lengths):
            chosen = np.flatnonzero(lengths == length)
            yield chosen, self.numbers[self.starts[chosen, None] + np.arange(length)]


class Family(ABC):
    """The methods that take `Leaves` want parameters, as `pack` lays them out, and valid ones."""

    name: str
    parameters: tuple[Parameter, ...]
    domain_kinds: tuple[str, ...]
    domain_words: str
    """The variables that it fits: "a `real` variable"."""
    roles: tuple[Role | None, ...] = ()
    """How each of the first parameters is fitted. None, and any later parameter, is structure and stays."""

    is_cheap = False
    """Whether `log_density` is just a few operations, and so is worth unrolling but not tabulating."""

    def __repr__(self) -> str:
        return self.name

    def pack(self, arguments: Arguments) -> list[float]:
        """One leaf's parameters, defaults included, as `Graph.parameters` holds them."""
        numbers: list[float] = []
        for name, default, is_list, _ in self.parameters:
            given: Any = arguments[name] if default is None else arguments.get(name, default)
            numbers += map(float, given) if is_list else [float(given)]
        return numbers

    def unpack(self, numbers: Sequence[float]) -> dict[str, float | list[float]]:
        """The inverse of `pack`, without the arguments that have their default."""
        pairs = zip(self.parameters, numbers, strict=True)
        return {parameter.name: float(number) for parameter, number in pairs if number != parameter.default}

    def problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        """Why these arguments, which have the right names and shapes, make no distribution on `domain`."""
        found = []
        for parameter in self.parameters:
            number: Any = arguments.get(parameter.name)
            if number is not None and not parameter.is_list and not parameter.allowed.holds(number):
                found.append(parameter.problem(number))
        if domain.kind not in self.domain_kinds:
            return [self._mismatch(domain), *found]
        for name in ("low", "high") if domain.is_whole and "real" in self.domain_kinds else ():
            bound: Any = arguments.get(name, 0)
            if math.isfinite(bound) and bound % 1:
                message = f"`{name}` must be a whole number on `{domain}`, but it is {spell(bound)}"
                found.append(invalid_parameter(name, message))
        return found or self.joint_problems(domain, arguments)

    def joint_problems(self, domain: Domain, arguments: Arguments) -> list[Mistake]:
        """The problems that are left when each number is in its own range."""
        return []

    def invalid(self, leaves: Leaves) -> Bools:
        """Which leaves have `problems`, for many at once."""
        bad = np.ones(leaves.size, dtype=np.bool_)
        if leaves.domain.kind in self.domain_kinds:
            with np.errstate(all="ignore"):
                for chosen, table in leaves.tables():
                    bad[chosen] = ~self.valid_rows(leaves.domain, table)
        return bad

    def valid_rows(self, domain: Domain, table: Floats) -> Bools:
        """Which rows of packed parameters have no problems. It must agree with `joint_problems`."""
        if table.shape[1] != len(self.parameters):
            return np.zeros(len(table), dtype=np.bool_)
        return np.asarray(self.valid_columns(domain, *table.T))

    def valid_columns(self, domain: Domain, *columns: Any) -> Any:
        """As `valid_rows`, from a column for each parameter, in a family that has no lists."""
        valid = self.jointly_valid(domain, *columns)
        for parameter, column in zip(self.parameters, columns, strict=True):
            valid = valid & parameter.allowed.holds(column)
        for bound in columns[-2:] if domain.is_whole and "real" in self.domain_kinds else ():
            valid = valid & (bound == np.floor(bound))
        return valid

    def jointly_valid(self, domain: Domain, *columns: Any) -> Any:
        return True

    def _mismatch(self, domain: Domain) -> Mistake:
        spelled = str(domain)
        spelled = spelled if len(spelled) <= 60 else f"{spelled[:56]} …}}"
        message = f"`{self.name}` needs {self.domain_words}, but this one is `{spelled}`"
        usual = {"bool": "Bernoulli", "count": "Poisson"}.get(domain.kind)
        usual = usual or ("Categorical" if domain.is_finite else "Normal")
        return Mistake("domain-mismatch", message, help=f"use a family that fits it, such as `{usual}`")

    def specialized(self, leaves: Leaves) -> "Family":
        """This family, or a twin with the same constants and cheaper formulas that serves all of `leaves`."""
        return self

    def shortcut(self, leaves: Leaves) -> Shortcut | None:
        """A quicker way to `log_density`, for the leaves that it serves."""
        return None

    @abstractmethod
    def support(self, domain: Domain, numbers: Sequence[float]) -> list[tuple[float, float]]:
        """The cells of positive probability or density, as sorted, disjoint, closed intervals of floats.

        An open end is the nearest float inside it. Point masses elsewhere in the circuit are not cut out.
        """

    @abstractmethod
    def prepare(self, leaves: Leaves) -> Leaves:
        """Each leaf's `Constants`, from its parameters."""

    @abstractmethod
    def log_density(self, m: Math, x: Lanes, c: Constants) -> Lanes:
        """The log density at a cell of the domain; -inf outside the support. NaN must do no harm."""

    @abstractmethod
    def log_mass(self, m: Math, low: Lanes, high: Lanes, c: Constants) -> Lanes:
        """log P(low <= X < high), to full relative accuracy in both tails. Bounds may be infinite."""

    @abstractmethod
    def draw(self, m: Math, uniform: Lanes, c: Constants) -> Lanes:
        """A cell in the support, from a number that is uniform on (0, 1)."""

    @abstractmethod
    def moments(self, leaves: Leaves, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Each leaf's mean and variance given low <= X < high; NaN where one does not exist.

        They have nine digits, unless the interval is so far out that its log mass is below -1e6.
        """

    @abstractmethod
    def peak(self, leaves: Leaves) -> tuple[Floats, Floats]:
        """Each leaf's mode, inside its support, and the log density there; +inf where it has no bound."""

    @abstractmethod
    def entropy(self, leaves: Leaves) -> Floats:
        """Each leaf's entropy in nats; differential for a density."""

    # Fitting. `columns` has a row for each parameter, and in it a number for each leaf.

    def statistic(self, x: Floats) -> Floats:
        """What `Moments` are taken of; NaN for a cell that adds nothing."""
        return x

    def width(self, columns: Floats) -> Floats:
        """About each density's standard deviation, which fitting keeps from collapsing. A mass has none."""
        return np.full(columns.shape[1], np.inf)

    def has_closed_form(self, columns: Floats) -> Bools:
        """Which leaves `estimate` serves."""
        return np.zeros(columns.shape[1], dtype=np.bool_)

    def estimate(
        self, position: int, columns: Floats, moments: Moments, smoothing: Floats
    ) -> tuple[Any, Any]:
        """One parameter's best value given the others, as a ratio whose two parts tied leaves add up.

        For a "location" the ratio is the change, and for a "spread" it is the square.
        """
        raise NotImplementedError

    def trials(self, columns: Floats, moments: Moments) -> tuple[Floats, Floats]:
        """The successes and failures of a "chance", from moments about 0."""
        raise NotImplementedError

    def bins(self, leaves: Leaves) -> Iterator[Bins]:
        """What "shares" are the probabilities of."""
        raise NotImplementedError

    def with_unseen(self, leaves: Leaves, counts: Floats) -> Floats:
        """The counts of bins, laid out as the parameters are, plus those that truncation hides."""
        return counts
