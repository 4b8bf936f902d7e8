"""Bayesian and Markov networks in the format of the UAI inference competitions.

The format lists a table with the last variable of its scope changing fastest. pyAgrum and pgmpy each write
another order. Nothing in a file states its order, so a file with their marks is refused until the user does.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from pclang import limits
from pclang.circuit.arrays import Floats
from pclang.formats.networks.network import Network
from pclang.formats.raw_graph import numbered_domain
from pclang.formats.rounding import COARSEST
from pclang.formats.source import ModelOptions, ModelSource
from pclang.formats.tokens import Tokens

_TOKEN = re.compile(r"(?m:^c(?:[ \t].*)?$)|#.*|(?P<token>[^\s#]+)")
_NAME_AFTER_SCOPE = re.compile(r"\d+[ \t]*#[^\n(|,]+$", re.MULTILINE)
_ORDER_AFTER_LENGTH = re.compile(r"\d+[ \t]*# \{(\d{1,9}(?:, \d{1,9})*)\}")
_PYAGRUM_MARKOV = re.compile(r"# nbr (?:Nodes|Factors)")


class _ListedTable(NamedTuple):
    """A table as the file lists it."""

    scope: tuple[int, ...]
    shape: list[int]
    numbers: Floats
    place: int


def read(source: ModelSource, options: ModelOptions) -> Network:
    tokens = Tokens(source, _TOKEN)
    is_bayesian = tokens.expect("BAYES", "MARKOV") == "BAYES"
    network = Network(source, normalize=options.normalize, is_bayesian=is_bayesian)
    count = tokens.integer("the number of variables", 1, limits.VARIABLES)
    for variable in range(count):
        size = tokens.integer("a number of states", 1, limits.STATES)
        network.declare(f"X[{variable}]", numbered_domain(size))

    layouts, has_named_scopes = [], False
    for _ in range(tokens.integer("the number of tables")):
        size = tokens.integer("the size of a scope", int(is_bayesian))
        scope = tuple(tokens.integer("a variable", 0, count - 1) for _ in range(size))
        layouts.append((scope, network.shape(scope)))
        has_named_scopes |= is_bayesian and bool(_NAME_AFTER_SCOPE.match(source.text, source.place))

    tables = []
    for scope, shape in layouts:
        length = tokens.integer("the length of a table", math.prod(shape), math.prod(shape))
        place = source.place
        numbers = [source.number(tokens.take("the end of a table")) for _ in range(length)]
        tables.append(_ListedTable(scope, shape, np.array(numbers), place))
    tokens.expect_end()

    if options.table_order is None and (has_named_scopes or _PYAGRUM_MARKOV.search(source.text)):
        _refuse_pyagrum(network, tables)
    if options.table_order is None and is_bayesian:
        _refuse_pgmpy(network, tables)
    for table in tables:
        network.add_table(table.scope, _entries(network, table, options.table_order or "standard"))
    return network.finish()


def _entries(network: Network, table: _ListedTable, order: str) -> Floats:
    """The table with an axis for each variable of its scope, if its numbers are listed in this order."""
    source, scope = network.source, table.scope
    source.place = table.place
    if order == "standard" or (order == "pgmpy" and not network.is_bayesian):
        fastest_first = scope[::-1]
    elif order == "pgmpy":
        fastest_first = scope
    elif network.is_bayesian:
        fastest_first = (scope[-1], *scope[:-1])
    else:  # pyAgrum's scope lines are in no particular order. A comment after the length has the real one.
        comment = _ORDER_AFTER_LENGTH.match(source.text, table.place)
        fastest_first = tuple(map(int, comment[1].split(","))) if comment else ()
        if sorted(fastest_first) != sorted(scope):
            raise source.error(
                "expected pyAgrum's comment here, such as `# {0, 2}`, with the table's variables"
            )
    axes = [scope.index(variable) for variable in fastest_first]
    listed = table.numbers.reshape([table.shape[axis] for axis in axes], order="F")
    return listed.transpose(np.argsort(axes).tolist())


def _refuse_pyagrum(network: Network, tables: list[_ListedTable]) -> None:
    for table in tables:
        if not np.array_equal(_entries(network, table, "standard"), _entries(network, table, "pyagrum")):
            raise network.source.unknown_order("pyAgrum", "the file has pyAgrum's comments")


def _refuse_pgmpy(network: Network, tables: list[_ListedTable]) -> None:
    def first_misfit(order: str) -> _ListedTable | None:
        for table in tables:
            with np.errstate(over="ignore", invalid="ignore"):
                if not (np.abs(_entries(network, table, order).sum(axis=-1) - 1) < COARSEST).all():
                    return table
        return None

    if (misfit := first_misfit("standard")) is not None and first_misfit("pgmpy") is None:
        network.source.place = misfit.place
        raise network.source.unknown_order("pgmpy", "the rows add up to 1 only if the child changes slowest")
