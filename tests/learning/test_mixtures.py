"""The method `mixtures`, learning for a target, and gaps as values."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from scipy.spatial import KDTree

import pclang
from pclang import Circuit
from pclang.learning import learn_table, read_training
from pclang.learning.data.coding import encode
from pclang.learning.mixtures import gaps
from pclang.learning.mixtures.assembly import assemble
from pclang.learning.mixtures.clusters import ClusterStatistics, Regularization, estimate
from pclang.learning.mixtures.features import FeatureLayout, Features
from pclang.learning.mixtures.refinement import tilted
from tests.learning.test_learn import mixed_rows

pytestmark = pytest.mark.filterwarnings("error")
COVARIANCE = np.array([[1, 0.9, -0.5], [0.9, 1, -0.3], [-0.5, -0.3, 2]])
TRUTH = [
    stats.multivariate_normal([0, 0, 0], COVARIANCE),
    stats.multivariate_normal([4, -3, 1], COVARIANCE / 3),
]


def two_normals(count, seed=0):
    random = np.random.default_rng(seed)
    return random.permutation(np.vstack([each.rvs(count // 2, random_state=random) for each in TRUTH]))


def receipts(count, seed=0):
    random = np.random.default_rng(seed)
    fare = random.lognormal(2.3, 0.5, count).round(1)
    tip = (fare * random.uniform(0.1, 0.3, count) * (random.random(count) < 0.6)).round(2)
    at_night = random.random(count) < 0.3
    total = (fare + tip + 2.5 * at_night).round(2)
    return pl.DataFrame(
        {"fare": fare, "tip": tip, "night": at_night, "noise": random.normal(size=count), "total": total}
    )


def test_a_normal_with_gaps_is_scipys_marginal_and_conditional():
    rows = np.array([[0.3, np.nan, -1], [np.nan, np.nan, 2], [0.1, 0.2, 0.3], [np.nan] * 3])
    means, precisions = np.array([[1.0, -2, 3]]), np.linalg.inv(COVARIANCE)[None]
    logs = TRUTH[0].logpdf(np.nan_to_num(rows + means) - means)
    logs += gaps.log_corrections(rows + means, means, precisions, np.ones((1, 3), dtype=bool))[:, 0]
    for row, log in zip(rows, logs, strict=True):
        seen = ~np.isnan(row)
        expected = (
            stats.multivariate_normal(cov=COVARIANCE[np.ix_(seen, seen)]).logpdf(row[seen])
            if seen.any()
            else 0
        )
        assert log == pytest.approx(expected, abs=1e-12)
    noise = np.random.default_rng(0).normal(size=(40_000, 3))
    asked = np.tile(rows[1] + means, (40_000, 1))
    drawn = gaps.completed(asked, np.zeros(40_000, dtype=int), means, precisions, noise) - means
    slopes = COVARIANCE[:2, 2] / 2
    assert drawn[:, :2].mean(axis=0) == pytest.approx(2 * slopes, abs=0.02)
    assert np.cov(drawn[:, :2].T) == pytest.approx(
        COVARIANCE[:2, :2] - 2 * np.outer(slopes, slopes), abs=0.02
    )


@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_mixture_of_correlated_normals_is_recovered(missing):
    rows, fresh = two_normals(1500), two_normals(2000, seed=1)
    rows[np.random.default_rng(2).random(rows.shape) < missing] = np.nan
    circuit = pclang.loads(pclang.dumps(pclang.learn(rows, method="mixtures")))
    truth = np.log(sum(each.pdf(fresh) for each in TRUTH) / 2).mean()
    assert pclang.compile(circuit).log_prob(fresh).mean() == pytest.approx(truth, abs=0.06)


def test_the_reported_score_is_close_to_the_circuits():
    learned = learn_table(read_training(mixed_rows(1500)), {}, method="mixtures")
    fresh = pclang.compile(learned.circuit).log_prob(mixed_rows(3000, seed=1))
    assert learned.held_out.mean() == pytest.approx(fresh.mean(), abs=0.35)


@pytest.mark.parametrize(
    ("rows", "options", "setting"),
    [
        (two_normals(300), {}, "clusters"),
        (np.random.default_rng(0).normal(size=(300, 3)), {}, "significance"),
        (two_normals(100)[:, :1], {}, "significance"),
        (two_normals(100) > 0, {"blur": 0.1}, "significance"),
        (two_normals(100), {"blur": 0.1, "runs": 2}, "clusters"),
        (two_normals(100), {"min_rows": 30}, "significance"),
    ],
)
def test_the_table_and_the_settings_choose_the_method(rows, options, setting):
    assert hasattr(learn_table(read_training(rows), options).settings, setting)


def test_a_quick_run_is_learnspns():
    assert hasattr(learn_table(read_training(two_normals(300)), {}, tune=False).settings, "significance")


def test_a_seed_gives_the_same_circuit_on_any_threads():
    rows = mixed_rows(500)
    rows[::7, 0] = np.nan
    assert pclang.dumps(pclang.learn(rows, clusters=4, threads=1)) == pclang.dumps(
        pclang.learn(rows, clusters=4, threads=3)
    )


def test_a_total_is_predicted_from_its_parts():
    fresh = receipts(500, seed=1)
    model = pclang.compile(pclang.learn(receipts(1000), target="total"))
    errors = model.impute(fresh.drop("total"), missing=["total"])["total"] - fresh["total"]
    assert np.sqrt((errors**2).mean()) < 0.1


def test_a_target_is_found_among_columns_of_noise():
    random = np.random.default_rng(0)
    rows = random.normal(size=(1500, 13))
    rows[:, -1] = rows[:, 0] * rows[:, 1] > 0
    model = pclang.compile(pclang.learn(rows[:1000], target="X[12]"))
    asked = rows[1000:] * [*[1] * 12, np.nan]
    assert np.mean(model.posterior(asked, "X[12]").argmax(axis=1) == rows[1000:, -1]) > 0.93


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "totl"}, "Did you mean 'total'"),
        ({"target": "total", "method": "hclt"}, "only the method 'mixtures'"),
        ({"weights": [1, 2]}, "50 rows need a weight each"),
        ({"weights": "noise"}, "its weight must be a finite number from 0 up"),
        ({"gaps": "yes"}, "gaps must be"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(pclang.PclangError, match=message):
        pclang.learn(receipts(50), **options)


@pytest.mark.parametrize("method", ["mixtures", "learnspn", "chow-liu", "hclt"])
@pytest.mark.parametrize(("count", "tables"), [(150, 4), (1500, 1)])
def test_samples_lie_no_nearer_to_the_training_rows_than_fresh_rows_do(method, count, tables):
    """One small table may be tighter than its source by chance, so several are pooled."""
    drawn, real = [], []
    for seed in range(tables):
        rows = mixed_rows(count, seed)
        model = pclang.compile(pclang.learn(rows, method=method, tune=method != "hclt"))
        training = KDTree(rows / rows.std(axis=0))
        drawn += list(training.query(model.sample(2000, seed=0) / rows.std(axis=0))[0])
        real += list(training.query(mixed_rows(2000, seed=99) / rows.std(axis=0))[0])
    assert np.median(drawn) > 0.9 * np.median(real)
    assert np.mean(drawn <= np.quantile(real, 0.05)) < 0.075


@pytest.mark.parametrize("method", ["mixtures", "learnspn", "chow-liu"])
def test_gaps_are_learned_sampled_and_read(method, tmp_path):
    random = np.random.default_rng(0)
    has_loan = random.random(600) < 0.4
    rate = pl.Series(np.where(has_loan, random.normal(5, 1, 600).round(2), np.nan), nan_to_null=True)
    frame = pl.DataFrame({"loan": has_loan, "rate": rate, "age": random.normal(40, 9, 600).round()})
    pclang.learn(frame, method=method, gaps=True).save(tmp_path / "loans.pc")
    model = pclang.compile(tmp_path / "loans.pc")
    drawn = model.sample(2000, seed=0, output="polars")
    assert (drawn["rate"].is_null() != drawn["loan"]).mean() > 0.98
    frame.drop("loan").write_csv(tmp_path / "asked.csv")
    for asked in (frame.drop("loan"), frame.drop("loan")[:1], tmp_path / "asked.csv"):
        guesses = model.posterior(asked, "loan", missing=["loan"]).argmax(axis=1)
        assert (guesses == has_loan[: len(guesses)]).all()


def trips(count, seed=0):
    """Many zones in a few boroughs, fares that are often round, and distances with two humps."""
    random = np.random.default_rng(seed)
    zones, fares = random.integers(60, size=count), random.lognormal(3, 0.5, count)
    return pl.DataFrame(
        {
            "zone": [f"z{zone}" for zone in zones],
            "borough": [f"b{zone % 4}" for zone in zones],
            "fare": np.where(random.random(count) < 0.4, fares.round(), fares.round(2)),
            "offset": fares * random.choice([-1, 1], count) + random.normal(0, 8, count),
        }
    )


def test_samples_keep_round_values_and_pairs_that_agree():
    model = pclang.compile(pclang.learn(trips(2000), method="mixtures", clusters=3, tune=False))
    drawn = model.sample(4000, seed=0, output="polars").cast({"zone": str, "borough": str})
    assert np.mean([f"b{int(zone[1:]) % 4}" == borough for zone, borough, *_ in drawn.rows()]) > 0.99
    assert (drawn["fare"] % 1 == 0).mean() == pytest.approx(0.4, abs=0.08)


def test_a_default_circuit_answers_ranges_on_two_columns():
    model = pclang.compile(circuit := pclang.learn(receipts(600)))
    assert "MultivariateNormal" in pclang.dumps(circuit)
    drawn = model.sample(100_000, seed=0, output="polars").filter(pl.col("fare") > 12)
    assert model.query("P(total > 17 | fare > 12)") == pytest.approx((drawn["total"] > 17).mean(), abs=0.01)


def test_normals_that_gain_nothing_are_left_out():
    rows = np.random.default_rng(0).exponential(size=(600, 3))
    model = pclang.compile(pclang.learn(rows, method="mixtures"))
    assert model.query("P(X[0] > 1, X[1] > 1, X[2] > 1)") == pytest.approx(np.exp(-3), abs=0.02)


def fitted_clusters(frame):
    coding, rows = encode(read_training(frame)), np.arange(frame.height)
    features = Features.of(layout := FeatureLayout(coding, rows), rows)
    shares = np.eye(4)[2 * (frame["tip"].to_numpy() > 0) + (frame["fare"].to_numpy() > 10)]
    return estimate(layout, ClusterStatistics.of(features, shares), Regularization(1.0)), features


def test_tuning_scores_rows_as_the_circuit_does():
    frame, fresh = receipts(800), receipts(200, seed=1)
    table = read_training(frame, fresh)
    layout = FeatureLayout(encode(table), np.arange(800))
    shares = np.eye(2)[(frame["tip"].to_numpy() > 0).astype(int)]
    statistics = ClusterStatistics.of(Features.of(layout, np.arange(800)), shares)
    clusters = estimate(layout, statistics, Regularization(1.0, "none"))
    features = Features.of(layout, np.arange(800, 1000))
    ours = special.logsumexp(clusters.log_likelihoods(features), axis=1) + features.log_jacobians()
    circuits = pclang.compile(Circuit.of(assemble(clusters, [], "m"))).log_prob(fresh)
    assert np.quantile(np.abs(ours - circuits), 0.9) < 0.01


def test_a_tilt_adds_its_weighted_inputs_to_each_log_likelihood():
    clusters, features = fitted_clusters(receipts(400))
    assert 0 < clusters.is_member.mean() < 1
    random, layout = np.random.default_rng(0), features.layout
    bias, slopes = random.normal(size=4), random.normal(size=clusters.means.shape) * clusters.is_member
    by_state = random.normal(size=clusters.shares.shape) * clusters.is_alone[:, layout.owners]
    changes = tilted(clusters, bias, slopes, by_state).log_likelihoods(features)
    changes -= clusters.log_likelihoods(features)
    left = changes - bias - features.joint @ slopes.T - features.sparse @ by_state.T
    assert np.ptp(left) < 1e-5


def test_many_weak_columns_that_repeat_each_other_are_not_counted_twice():
    random = np.random.default_rng(0)
    signals = random.random((3000, 8)) < 0.5
    chances = special.expit((signals - 0.5).sum(axis=1))
    repeats = signals[:, :1] ^ (random.random((3000, 8)) < 0.03)
    rows = np.column_stack([signals, repeats, random.random(3000) < chances]).astype(float)
    model = pclang.compile(pclang.learn(rows[:1500], target="X[16]"))
    guesses = model.posterior(rows[1500:] * [*[1] * 16, np.nan], "X[16]")[:, 1]
    assert np.abs(guesses - chances[1500:]).mean() < 0.055


def test_a_targets_intervals_cover_as_they_say():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(4000, 3))
    y = np.sin(2 * inputs[:, 0]) + inputs[:, 1] * inputs[:, 2] + random.normal(0, 0.3, 4000)
    rows = np.column_stack([inputs, y])
    model = pclang.compile(pclang.learn(rows[:1500], target="X[3]"))
    low, high = model.quantile(rows[1500:] * [1, 1, 1, np.nan], "X[3]", [0.05, 0.95]).T
    assert 0.87 < np.mean((low < y[1500:]) & (y[1500:] < high)) < 0.93


def test_rows_beyond_those_of_em_count_in_the_last_step():
    rows = two_normals(30_000)
    circuit = pclang.learn(rows, method="mixtures", clusters=2, runs=1, tune=False, threads=1)
    # A cluster has the mean of its own rows. That of the 20,000 rows of EM would be off by about 0.01.
    means = pclang.compile(circuit).mean(np.full((1, 3), np.nan))[0]
    np.testing.assert_allclose(means, rows.mean(axis=0), atol=1e-3)
