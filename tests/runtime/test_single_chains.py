"""Dense layers that stay in single precision keep the documented bound."""

import numpy as np
import pytest
from scipy.special import logsumexp

import pclang
from pclang.codegen.kernel import programs
from pclang.codegen.kernel.folding import Folding
from pclang.codegen.kernel.instructions.single_chains import Float32Chain, link_layers
from pclang.codegen.kernel.tiles import WIDEST
from pclang.codegen.plan import queries
from tests.support.programs import hmm

STATES = 19


def numbers(least_move=1e-10):
    """Symbol 0 is all but impossible in most states, 1 is impossible in some, and 2 is rare in all."""
    rng = np.random.default_rng(0)
    start, moves, emit = (rng.random(shape) for shape in (STATES, (STATES, STATES), (STATES, 5)))
    moves[1:, 0] = moves[0, 1:] = least_move * STATES
    emit[1:, 0], emit[::2, 1], emit[:, 2] = 1e-60, 0, 1e-45 * emit[:, 2]
    return [each / each.sum(axis=-1, keepdims=True) for each in (start, moves, emit)]


def forward(start, moves, emit, rows):
    with np.errstate(divide="ignore"):
        logs, emitted = np.log(start), np.log(np.vstack([emit.T, np.ones(STATES)]))
    for symbols in np.nan_to_num(rows, nan=-1).astype(int).T:
        logs = logsumexp((logs + emitted[symbols])[:, :, None] + np.log(moves), axis=1)
    return logsumexp(logs, axis=1)


@pytest.mark.parametrize(("least_move", "lengths"), [(1e-10, [6]), (1e-13, [])])
def test_only_layers_without_tiny_weights_are_linked(least_move, lengths):
    plan = queries.log_root(pclang.loads(hmm(*numbers(least_move), 9)))
    steps = link_layers(plan, WIDEST["avx2"], Folding(plan.leaves, 3, True))
    assert [len(step.later) for step in steps if isinstance(step, Float32Chain)] == lengths


@pytest.mark.parametrize(("steps", "is_narrow"), [(9, False), (9, True), (80, False)])
def test_a_chain_stays_within_its_bound(cpu, monkeypatch, steps, is_narrow):
    if is_narrow:
        monkeypatch.setattr(programs, "_SCRATCH_GOAL", 0)
        monkeypatch.setattr(programs, "_SCRATCH_LIMIT", 0)
    rng = np.random.default_rng(0)
    rows = rng.choice(5, (150, steps), p=[0.05, 0.1, 0.01, 0.42, 0.42]).astype(float)
    rows[64:][rng.random(rows[64:].shape) < 0.1] = np.nan
    rows[5] = 2  # This one underflows in plain doubles.
    logs = pclang.compile(pclang.loads(hmm(*numbers(), steps)), dtype="float32").log_prob(rows)
    assert 1e-9 < abs(logs - forward(*numbers(), rows)).max() < steps * (STATES + 3) * 2**-24
