"""A circuit's numbers from data."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from pclang.api.circuit import Circuit
from pclang.circuit import Variable
from pclang.circuit.arrays import Floats
from pclang.files import StrPath
from pclang.fitting import FitSettings, FitTarget, Iterate, read_weighted, run_fit, uncertainty
from pclang.fitting.rows import TrainingRows
from pclang.tables.rows import is_dask


def fit(
    circuit: Circuit | StrPath,
    data: Any,
    *,
    iterations: int = FitSettings.iterations,
    tolerance: float = FitSettings.tolerance,
    smoothing: float = FitSettings.smoothing,
    validation: Any = None,
    restarts: int = 0,
    batch_size: int | None = None,
    weights: Any = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    missing: Iterable[str] = (),
    unknown: Literal["error", "missing"] = "error",
    progress: Callable[[Iterate], None] | None = None,
) -> Circuit:
    """The circuit, or the one in a file, with its `param`s fitted; with no `param`, all its numbers.

    The result's `save` writes the same file with new numbers. `weights` has a number for each row, or names
    a column. `progress` is called after each iteration. An interrupt gives the best fit so far.
    """
    settings = FitSettings(iterations, tolerance, smoothing, restarts, batch_size, seed, threads, device)
    target = FitTarget(circuit, circuit.document if isinstance(circuit, Circuit) else None)
    variables, missing = target.circuit.variables, missing if isinstance(missing, str) else tuple(missing)
    training, held_out = _read(data, variables, weights, missing, unknown), None
    if validation is not None:
        column = weights if isinstance(weights, str) else None
        held_out = _read(validation, variables, column, missing, unknown)
    fitted = run_fit(target.layout, training, settings, validation=held_out, progress=progress)
    if fitted.stop == "interrupted":
        warnings.warn("fitting was interrupted, and this is the best fit so far", stacklevel=2)
    return Circuit.of(target.result(fitted.best))


def standard_errors(
    circuit: Circuit | StrPath,
    data: Any,
    *,
    weights: Any = None,
    threads: int | None = None,
    missing: Iterable[str] = (),
    unknown: Literal["error", "missing"] = "error",
) -> dict[str, Floats]:
    """For each `param` of a circuit that was fitted to these rows, in its shape.

    A number that the rows do not determine gets infinity.
    """
    fitted = FitTarget(circuit).circuit
    return uncertainty.standard_errors(
        fitted, _read(data, fitted.variables, weights, missing, unknown), threads
    )


def _read(
    data: Any,
    variables: Sequence[Variable],
    weights: Any,
    missing: Iterable[str],
    unknown: Literal["error", "missing"],
) -> TrainingRows:
    if is_dask(data):
        from pclang.distributed import spread_collection

        return spread_collection(data, variables, weights, missing, unknown)
    return read_weighted(data, variables, weights, missing, unknown)
