"""Pruning in rounds, with a few steps of EM after each, so that what is left takes over from what went."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.stats import ks_2samp

from pclang import analysis
from pclang.circuit import Graph
from pclang.circuit.families import BY_NAME, FAMILIES
from pclang.codegen.llvm.target import host
from pclang.codegen.plan import queries
from pclang.errors import DataError, NotTractable
from pclang.fitting.layout import FitLayout, NoClosedForm
from pclang.fitting.loop import FitSettings, run_fit
from pclang.fitting.rows import LocalRows, TrainingRows
from pclang.fitting.steps import StepMaker
from pclang.fitting.ties import untied
from pclang.runtime.engine import Engine, EngineOptions, Extras
from pclang.runtime.threads import available
from pclang.transforms.pruning import Pruning

_KEPT_IN_A_ROUND = 0.7
_ROUND = FitSettings(iterations=2, tolerance=1e-4, smoothing=0.1)
_LAST_ROUND = replace(_ROUND, iterations=10)
_SAMPLES_FOR_A_ROW = 2
_FEWEST_SAMPLES, _MOST_SAMPLED_CELLS = 5_000, 10_000_000


def prune(
    circuit: Graph,
    training: TrainingRows,
    edges: int,
    *,
    validation: TrainingRows | None = None,
    threads: int | None = None,
    progress: Callable[[Graph], None] | None = None,
) -> Graph:
    """A circuit of at most so many edges. One that is small enough already is returned as it is."""
    if operator.index(edges) < 0:
        raise ValueError(f"edges must be at least 0, not {edges}")
    if circuit.num_edges <= edges:
        return circuit
    claims = circuit.claims
    circuit = replace(circuit, bindings=None, unnormalized=None, origin=None, log_mass=0.0)
    pruning = _pruning(circuit, training, threads)
    if pruning.to_size(0).num_edges <= edges:
        rows = _with_samples(circuit, training.take(np.arange(training.height)), threads).collapsed()
        # Many light samples must not be outweighed by the smoothing.
        training = rows.in_units_of(min(1.0, float(rows.weights.mean())))
    else:
        training = training.collapsed()
    pruning = _pruning(circuit, training, threads)
    while True:
        smaller = pruning.to_size(max(edges, int(_KEPT_IN_A_ROUND * circuit.num_edges)))
        # If the size cannot be reached with every value still possible, drop what these rows never use:
        # at once if that is enough, and otherwise once nothing else can go.
        if pruning.to_size(0).num_edges > edges:
            used = pruning.without_unused()
            if used.num_edges <= edges or smaller.num_edges == circuit.num_edges:
                smaller, validation = used, None
        if smaller.num_edges == circuit.num_edges:
            raise NotTractable(
                f"this circuit cannot be pruned to {edges:,} edges: it needs {smaller.num_edges:,} to "
                "give each of these rows a chance"
            )
        is_last = smaller.num_edges <= edges
        settings = replace(_LAST_ROUND if is_last else _ROUND, threads=threads)
        circuit = run_fit(_layout(smaller), training, settings, validation=validation).best.circuit
        if progress:
            progress(circuit)
        if is_last:
            return analysis.verify(replace(circuit, claims=claims))
        pruning = _pruning(circuit, training, threads)


def _with_samples(circuit: Graph, rows: LocalRows, threads: int | None) -> LocalRows:
    """The rows, and if the circuit was learned from them, its own samples too.

    A learner stops short of fitting its rows as closely as it could, and refitting to those rows alone would
    undo that. The signs of such rows are that their columns look like the samples', and that they are more
    probable.
    """
    engine = Engine(circuit, EngineOptions(host(), threads or available()))
    count = min(
        max(_SAMPLES_FOR_A_ROW * rows.height, _FEWEST_SAMPLES), _MOST_SAMPLED_CELLS // len(circuit.variables)
    )
    samples = engine.query(queries.samples).run(np.empty((count, 0)), Extras(seed=0))[0]
    drawn = rows.cells[
        np.random.default_rng(0).choice(rows.height, count, p=rows.weights / rows.weights.sum())
    ]
    samples[np.isnan(drawn)] = np.nan
    for ours, theirs in zip(samples.T, drawn.T, strict=True):
        seen = ~np.isnan(theirs)
        noise = 3 / math.sqrt(max(seen.mean() * min(count, rows.height), 1))
        if seen.any() and ks_2samp(ours[seen], theirs[seen], method="asymp").statistic > 0.05 + noise:
            return rows
    likelihood = engine.query(queries.log_root, "summed")
    (sample_logs, impossible), (row_logs, _) = likelihood.run(samples), likelihood.run(drawn)
    # Rounding a sample to its column's step can take it out of the circuit's support.
    samples, sample_logs = np.delete(samples, impossible, axis=0), np.delete(sample_logs, impossible, axis=0)
    if row_logs.mean() <= sample_logs.mean() + 2 * sample_logs.std() / math.sqrt(count):
        return rows
    weights = np.full(len(samples), _SAMPLES_FOR_A_ROW * rows.weights.sum() / len(samples))
    return LocalRows(
        np.asfortranarray(np.concatenate([rows.cells, samples])), np.concatenate([rows.weights, weights])
    )


def mean_log_likelihood(circuit: Graph, rows: TrainingRows, threads: int | None) -> float:
    layout = _layout(replace(circuit, bindings=None))
    statistics = rows.statistics(StepMaker(layout, threads), layout.ties.start, only_likelihood=True)
    return statistics.log_likelihood / statistics.weight


def _layout(circuit: Graph) -> FitLayout:
    """For refitting every number, or if some leaf has no closed form, only weights and listed chances.

    Such leaves are a learner's tails and truncated pieces, which refitting slows down and overfits.
    """
    ties = untied(circuit)
    with suppress(NoClosedForm):
        return FitLayout(circuit, ties, by_gradient=False)
    is_listed = np.isin(
        circuit.leaf_families, [FAMILIES.index(BY_NAME[name]) for name in ("Bernoulli", "Categorical")]
    )
    is_fitted = np.r_[
        np.ones(circuit.num_edges, dtype=np.bool_), np.repeat(is_listed, np.diff(circuit.parameter_starts))
    ]
    unknowns, opposites = (np.where(is_fitted, each, -1) for each in (ties.unknowns, ties.opposites))
    return FitLayout(circuit, replace(ties, unknowns=unknowns, opposites=opposites), by_gradient=False)


def _pruning(circuit: Graph, training: TrainingRows, threads: int | None) -> Pruning:
    layout = _layout(circuit)
    steps = StepMaker(layout, threads)
    statistics = training.statistics(steps, layout.ties.start)
    if statistics.log_likelihood == -math.inf:
        place = training.impossible_place(steps, layout.ties.start) or "a row"
        raise DataError(f"{place} is impossible under this circuit: leave the row out")
    return Pruning(circuit, statistics.counts[: circuit.num_edges])
