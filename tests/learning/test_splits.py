import numpy as np
import pytest
from scipy import stats

from pclang.learning import read_training
from pclang.learning.data.coding import encode, sample_of
from pclang.learning.learnspn.clustering import EmEffort, RowSplitter
from pclang.learning.learnspn.independence import ColumnGrouper
from pclang.learning.learnspn.statistics import StatisticsCounter


def prepared(rows, **options):
    coding = encode(read_training(rows, **options))
    arguments = (*sample_of(coding, np.arange(len(rows))), np.arange(rows.shape[1]))
    tally = StatisticsCounter(coding.codes, coding.table.cells)
    tally(*arguments)
    return coding.codes, (*arguments, tally.counts)


def groups(rows, significance=1e-4, **options):
    codes, arguments = prepared(rows, **options)
    return ColumnGrouper(codes, arguments[1].sum(), significance)(*arguments)[0].tolist()


@pytest.mark.parametrize(("down", "across", "missing"), [(2, 2, 0), (2, 2, 0.3), (3, 5, 0), (4, 2, 0.2)])
def test_the_g_test_turns_at_scipys_p_value(down, across, missing):
    random = np.random.default_rng(down)
    a = random.integers(down, size=700)
    rows = np.column_stack(
        [a, np.where(random.random(700) < 0.1, a % across, random.integers(across, size=700))]
    )
    rows = np.where(random.random(rows.shape) < missing, np.nan, rows)
    counts = stats.contingency.crosstab(*rows[~np.isnan(rows).any(axis=1)].T).count
    p = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue
    types = {"X[0]": "category", "X[1]": "category"}
    assert groups(rows, p * 1.001, types=types) == [0, 0]
    assert groups(rows, p * 0.999, types=types) == [-1, -1]


def test_dependence_of_any_shape_and_type_is_found():
    random = np.random.default_rng(0)
    x, angle, alone = random.normal(size=1000), random.uniform(0, 2 * np.pi, 1000), random.normal(size=1000)
    rows = np.column_stack([x, random.poisson(x**2), abs(x) > 1, np.sin(angle), np.cos(angle), alone])
    assert groups(rows) == [1, 1, 1, 0, 0, -1]


def test_a_table_longer_than_the_masks_is_thinned():
    random = np.random.default_rng(0)
    rows = random.integers(2, size=(600_000, 3), dtype=np.uint8)
    rows[-30_000:, 1] = rows[-30_000:, 0]
    assert groups(rows) == [0, 0, -1]


def test_equal_rows_are_merged():
    rows = np.random.default_rng(0).integers(2, size=(3000, 9))
    _, (kept, weights, *_) = prepared(rows)
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    assert sorted(zip(map(tuple, rows[kept]), weights, strict=True)) == list(
        zip(map(tuple, distinct), counts, strict=True)
    )


def test_clusters_are_recovered_and_no_weight_is_lost():
    random = np.random.default_rng(0)
    hidden = random.random(2000) < 0.25
    rows = random.normal(size=(2000, 3)) + 6 * hidden[:, None]
    rows[random.random(rows.shape) < 0.3] = np.nan
    (codes, arguments), effort = prepared(rows), EmEffort(1000, 2, 3, 10)
    first, second, gain = RowSplitter(codes, len(rows), effort)(*arguments, np.arange(3), effort, 0)
    shares = [np.bincount(kept, weights, 2000) for kept, weights, _ in (first, second)]
    np.testing.assert_allclose(shares[0] + shares[1], 1)
    rare, is_empty = min(shares, key=np.sum), np.isnan(rows).all(axis=1)
    assert np.mean(abs(rare - hidden)[~is_empty]) < 0.01
    np.testing.assert_allclose(rare[is_empty], 0.25, atol=0.05)
    assert gain > 1
