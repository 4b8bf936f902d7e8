"""One EM step, side by side with hmmlearn and scikit-learn, on the same rows from the same start.

A step is timed as the difference between a longer fit and a shorter one, so neither side is charged for
reading its input. A whole fit of ten steps is timed too. Circuits learned from adult have no peer, and are
set beside their own posteriors. `--scale 0.01` makes a quick check of the script.
"""

import argparse
import logging
import time
import warnings

import numpy as np
from hmmlearn.hmm import CategoricalHMM
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import pclang
from benchmarks.common import DATA, best_time, print_table
from pclang.fitting import FitSettings, FitTarget, LocalRows, run_fit
from pclang.tables import read_rows
from tests.fitting.files import hmm_text, mixture_text, params

SHORT, LONG = 1, 10


def timed(job):
    """The shortest time in half a second of runs, and a result. A peer's one run can take half a minute."""
    times = []
    while sum(times) < 0.5:
        start, result = time.perf_counter(), job()
        times.append(time.perf_counter() - start)
    return min(times), result


def hmm(rng, sequences, length, states=32, symbols=16):
    start, switch = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
    emit = rng.dirichlet(np.ones(symbols), states)
    circuit = pclang.loads(hmm_text(start, switch, emit, length))
    rows = pclang.compile(circuit).sample(sequences, seed=0)
    symbols_seen = rows.astype(np.int64).reshape(-1, 1)

    def peer(steps):
        # "scaling" is the faster of its two implementations.
        model = CategoricalHMM(
            states, n_features=symbols, n_iter=steps, tol=-np.inf, init_params="", implementation="scaling"
        )
        model.startprob_, model.transmat_, model.emissionprob_ = start, switch, emit
        model.fit(symbols_seen, [length] * sequences)
        return {"start": model.startprob_, "switch": model.transmat_, "emit": model.emissionprob_}

    return f"HMM, {states} states, {sequences:,} × {length}", "hmmlearn", circuit, rows, peer


def mixture(rng, size, columns, components=16):
    w, sd = rng.dirichlet(np.full(components, 5)), rng.uniform(1, 2, (components, columns))
    mean = rng.normal(size=sd.shape)
    circuit = pclang.loads(mixture_text(w, mean, sd))
    rows = pclang.compile(circuit).sample(size, seed=0)

    def peer(steps):
        starts = {"weights_init": w, "means_init": mean, "precisions_init": sd**-2}
        model = GaussianMixture(
            components,
            covariance_type="diag",
            reg_covar=0,
            tol=0,
            max_iter=steps,
            init_params="random",
            **starts,
        ).fit(rows)
        return {"w": model.weights_, "mean": model.means_, "sd": np.sqrt(model.covariances_)}

    return f"mixture of {components}, {size:,} × {columns}", "scikit-learn", circuit, rows, peer


def compare(threads, title, name, circuit, rows, peer):
    options = {"smoothing": 0, "tolerance": 0, "threads": threads}
    target, training = FitTarget(circuit), LocalRows.of(rows)

    def loop(steps):
        return run_fit(target.layout, training, FitSettings(steps, **options))

    def whole():
        return pclang.fit(circuit, rows, iterations=LONG, **options)

    ours, (their_whole, theirs) = params(whole()), timed(lambda: peer(LONG))
    error = max(np.abs(ours[key] - value).max() for key, value in theirs.items())
    our_step = (timed(lambda: loop(LONG))[0] - timed(lambda: loop(SHORT))[0]) / (LONG - SHORT)
    their_step = (their_whole - timed(lambda: peer(SHORT))[0]) / (LONG - SHORT)
    times = [f"{1e3 * their_step:.1f}", f"{1e3 * our_step:.1f}", f"{their_step / our_step:.1f}×"]
    return [title, name, *times, f"{their_whole / timed(whole)[0]:.1f}×", f"{error:.0e}"]


def learned(threads, method):
    """The median of ten steps, on the rows that the circuit was learned from."""
    table, ends = DATA / "tables" / "adult.csv", []
    circuit = pclang.learn(table, method=method, tune=False)
    rows = read_rows(table, circuit.variables).cells
    settings = FitSettings(LONG, tolerance=0, threads=threads)
    run_fit(circuit, LocalRows.of(rows), settings, progress=lambda _: ends.append(time.perf_counter()))
    model, step = pclang.compile(circuit, threads=threads), np.median(np.diff(ends))
    posteriors = best_time(lambda: model.posteriors(rows), 0.1)
    times = [f"{1e3 * posteriors:.1f}", f"{1e3 * step:.0f}", f"{step / posteriors:.1f}×"]
    return [method, f"{circuit.num_edges:,}", *times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="Multiplies the numbers of rows.")
    parser.add_argument("--threads", type=int, default=1, help="For both sides.")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    cases = [(hmm, 10_000, 100), (hmm, 1_000, 100), (mixture, 500_000, 16), (mixture, 50_000, 16)]
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(arguments.threads):
        results = [
            compare(arguments.threads, *make(rng, int(rows * arguments.scale), columns))
            for make, rows, columns in cases
        ]
        on_adult = [learned(arguments.threads, method) for method in ("learnspn", "mixtures")]
    header = ["model", "peer", "its step, ms", "our step, ms", "a step", "a fit of 10", "largest difference"]
    print_table(header, results)
    print_table(["learned from adult by", "edges", "posteriors, ms", "a step, ms", "ratio"], on_adult)


if __name__ == "__main__":
    main()
