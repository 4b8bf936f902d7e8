"""Log densities in two or three operations, for leaves whose parameters are too ordinary to lose digits."""

from collections.abc import Callable
from typing import NamedTuple

from pclang.circuit.arrays import Bools, Floats
from pclang.circuit.families.formula import Constants, Lanes, Math

MOST_CANCELLED = 1e4
"""Terms of this size may cancel in a shortcut, which leaves an error of about 1e-12."""


class ShortcutForm(NamedTuple):
    add: Callable[[Math, Lanes, Lanes, Lanes, Constants], Lanes]
    """From a total, a cell and its logarithm: the total plus the log density, without constant 0."""
    takes_log: bool
    """That logarithm is worked out once for all leaves. It is -inf unless the cell is positive."""


class Shortcut(NamedTuple):
    serves: Bools
    """Which of the leaves may use it."""
    form: ShortcutForm
    constants: tuple[Floats, ...]


def _add_square(m: Math, total: Lanes, x: Lanes, log_x: Lanes, c: Constants) -> Lanes:
    root = (x - c[1]) * c[2]
    return m.multiply_add(-root, root, total)


def _add_square_of_log(m: Math, total: Lanes, x: Lanes, log_x: Lanes, c: Constants) -> Lanes:
    return _add_square(m, total, log_x, log_x, c)


def _add_line_and_log(m: Math, total: Lanes, x: Lanes, log_x: Lanes, c: Constants) -> Lanes:
    return m.where(x > 0.0, m.multiply_add(x, c[1], m.multiply_add(log_x, c[2], total)), log_x)


SQUARE = ShortcutForm(_add_square, takes_log=False)
"""c0 - (c2 (x - c1))²"""
SQUARE_OF_LOG = ShortcutForm(_add_square_of_log, takes_log=True)
"""c0 - (c2 (log x - c1))²"""
LINE_AND_LOG = ShortcutForm(_add_line_and_log, takes_log=True)
"""c0 + c1 x + c2 log x"""
