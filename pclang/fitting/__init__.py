"""Fitting a circuit's numbers to data, by expectation maximisation (EM) or by gradients.

`target` says what is fitted, and `param_ties` finds the `Ties` that `param`s make among a circuit's numbers.
`loop` alternates `statistics` and `maximization` or, where EM has no formula, has `ascent` climb the
`objective`. It needs no file: `document` writes the result into the user's text.
"""

from pclang.fitting.loop import FitResult, FitSettings, Iterate, run_fit
from pclang.fitting.rows import LocalRows, read_weighted
from pclang.fitting.target import FitTarget

__all__ = ["FitResult", "FitSettings", "FitTarget", "Iterate", "LocalRows", "read_weighted", "run_fit"]
