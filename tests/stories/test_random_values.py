"""What random values, tests on reals and guards mean, against answers worked out by hand or with SciPy."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import pclang
from pclang import limits
from pclang.frontend import analyze
from pclang.frontend.queries.answering import Queries
from pclang.frontend.stories import solving
from pclang.frontend.stories.values import Formula

DICE = """
var N, M: range(8) ~ Choice(of=range(8))
var Flag[3]: bool ~ Bernoulli(p=0.25)
var Sky: {"clear", "cloudy"} ~ Categorical(p={"clear": 0.75, "cloudy": 0.25})
let fib(n) = n if n < 2 else fib(n - 1) + fib(n - 2)
let find(k) = k if N == k else find(k + 1)
let gcd(a, b) = a if b == 0 else gcd(b, a % b)
let down(k) = 0 if k == 0 else 1 + down(k - 1)
let coin(k) ~ Bernoulli(p=0.5)
let noisy(v) ~ Bernoulli(p=0.9 if v else 0.1)
let picked ~ Choice(of=[N, M, 20])
circuit c"""
REALS = """
var X: real ~ Normal(mean=0, sd=1)
var Y: real ~ Normal(mean=1 if X > 0 else 0, sd=2)
var U: real ~ Uniform(low=0, high=1)
var Spiky: real ~ 0.5 * Choice(of=[3]) + 0.5 * Uniform(low=0, high=4)
var K: count ~ Poisson(rate=3)
var Many: count ~ Binomial(n=1_000_000, p=0.5)
let stock ~ 0.5 * Choice(of=[-1]) + 0.5 * Poisson(rate=1)
var Price: real(step=0.5, min=0) ~ Exponential(rate=1)
circuit c"""
PAIRS = [(n, m) for n in range(8) for m in range(8)]
ABOVE = stats.norm.sf


def queries(text):
    program = analyze(text)
    assert program.diagnostics == []
    return Queries(program.evaluator)


def errors(text):
    return [(each.rule, each.message) for each in analyze(text).diagnostics]


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("E(fib(N))", np.mean([0, 1, 1, 2, 3, 5, 8, 13])),
        ("E(find(0))", 3.5),
        ("E(gcd(N, M))", np.mean([math.gcd(*pair) for pair in PAIRS])),
        ("E(down(N - M) if N >= M else 0)", np.mean([max(n - m, 0) for n, m in PAIRS])),
        ("E(1 / N | N > 0)", np.mean([1 / n for n in range(1, 8)])),
        ("E([1, 2, 4][N] if N < 3 else 0)", 7 / 8),
        ("E(comb(N, 2) + floor(M / 2))", np.mean([math.comb(n, 2) + m // 2 for n, m in PAIRS])),
        ("E(sum(coin(k) for k in range(N)))", 1.75),
        ("P(coin(N + 0) == coin(0))", 1 / 8 + 7 / 16),
        ("P(coin(N) == coin(0))", 0.5),
        ("P(noisy(Flag[0]), noisy(Flag[1]))", 0.3**2),
        ("P(len({N, M}) = 2)", 7 / 8),
        ("E(len([flag for flag in Flag if flag == Flag[0]]))", 1 + 2 * (0.25**2 + 0.75**2)),
        ("E(prod(1 + flag for flag in Flag))", 1.25**3),
        ("E({'clear': 1, 'cloudy': 5}[Sky])", 2),
        ("P(Sky + 'ish' == 'clearish')", 0.75),
        ("E(picked)", 9),
        ("P(picked = N)", 1 / 3 + 1 / 24),
        ("E(normalize([N + 1, 1])[1])", np.mean([1 / (n + 2) for n in range(8)])),
        ("P(any([Flag[0] = 1, N = 0]))", 1 - 0.75 * 7 / 8),
    ],
)
def test_finite_values(query, answer):
    assert queries(DICE).ask(query) == pytest.approx(answer, rel=1e-12)


@pytest.mark.parametrize(
    "expression",
    [
        "{N + 1: 5, 20: 6}[N + 1]",
        "sum({k % (N + 1): k for k in range(4)})",
        "N + 1 in {M + 0: 2}",
        "{'a': N, 'b': 1} == {'b': 1, 'a': M}",
        "{N, 1} == {2, 1}",
        "{N, M} == {M, N}",
        "{N, 1} != [N, 1]",
        "{N, 1} in [{1, 2}, {1}]",
        "len({N, M, 3})",
        "3 in {N + 1, M}",
        "sum(x for x in {N + 0, M + 0})",
        "len({k % 3 for k in range(6) if k < N})",
        "{k % 3: k for k in range(-1, 6) if k < N}[2]",
        "[k for k in range(9) if k >= N][0]",
        "1 if [k for k in range(6) if k > N] else 0",
        "3 in [k + M for k in range(6) if k > N]",
        "sum(1 / (k - 1) for k in range(4) if k > N + 1)",
        "len([1] * (N + 1))",
        "[N, M] != [1, 2, 3]",
        "[[N + 0, 1], [2, 2]][M % 2] in [[1, 1], [2, 2]]",
        "'ab' in ['xab', 'b'][N % 2]",
        "-(N * 0) + abs(N * 0) + 1",
        "N * 10 ** 8 + M * 10 ** 7 + (N > M) == 10 ** 8 + 1",
    ],
)
def test_collections_of_random_values_are_as_in_python(expression):
    mean = np.mean([eval(expression, {"N": n, "M": m}) for n, m in PAIRS])
    assert queries(DICE).ask(f"E({expression})") == pytest.approx(mean, rel=1e-12)


def root(function, low, high):
    return optimize.brentq(function, low, high, xtol=1e-15)


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("P(X * exp(X) > 1)", ABOVE(special.lambertw(1).real)),
        ("P(exp(X) > X + 2)", sum(ABOVE(abs(root(lambda x: math.exp(x) - x - 2, 0, b))) for b in (-3, 3))),
        ("P(exp(X) > 1 + X)", 1),
        ("P(exp(X) / (1 + exp(X)) > 0.9)", ABOVE(math.log(9))),
        ("P(X ** 3 - X > 0 | X > 0)", 2 * ABOVE(1)),
        ("P(1 / X > 2)", 0.5 - ABOVE(0.5)),
        ("P(2 ** X > 3)", ABOVE(math.log2(3))),
        ("P(2 ** X + X > 3)", ABOVE(1)),
        ("P(U ** 1.5 + U < 0.375)", 0.25),
        (
            "P((X - 3) ** 2 * exp(X) < 0.001 | X > 0)",
            2 * np.diff([ABOVE(root(lambda x: (x - 3) ** 2 * math.exp(x) - 0.001, 3, b)) for b in (4, 2)])[0],
        ),
        ("P(sqrt(abs(X)) < 1)", 1 - 2 * ABOVE(1)),
        ("P(exp(X - 1000) > 0)", 1),
        ("P(X ** 3 <= 27 | X = 3) - P(X ** 3 < 27 | X = 3)", 1),
        ("P(Y > 0 | exp(X) = 2)", ABOVE(-0.5)),
        ("P(X > 0 | all([Y = 1, U < 0.5]))", 1 / (1 + math.exp(-1 / 8))),
        ("P(Spiky ** 2 <= 9) - P(Spiky ** 2 < 9)", 0.5),
        ("P(K ** 2 < 10)", stats.poisson.cdf(3, 3)),
        ("P(K in range(2, 4))", stats.poisson.pmf([2, 3], 3).sum()),
        ("P(Many > 500_000)", stats.binom.sf(500_000, 1_000_000, 0.5)),
        ("P(stock < 1)", 0.5 + 0.5 * math.exp(-1)),
        ("E(stock + 1)", 1),
        ("P(Price = 1)", math.exp(-0.75) - math.exp(-1.25)),
        ("P(2 * Price <= 2)", 1 - math.exp(-1.25)),
        ("E(min(K, 2))", 2 - 5 * math.exp(-3)),
        ("E(floor(10 * U))", 4.5),
        ("E(abs(X))", math.sqrt(2 / math.pi)),
        ("E(X * Y)", stats.norm.pdf(0)),
        ("Var(X + Y)", 5.25 + 2 * stats.norm.pdf(0)),
        ("E(X if X > 0 else K)", stats.norm.pdf(0) + 1.5),
        ("E(U // 0.25)", 1.5),
        ("E(-U / 2 + X ** 2)", 0.75),
        ("P(X / exp(X) > 0)", 0.5),
        ("P(2 * K in {2, 4})", stats.poisson.pmf([1, 2], 3).sum()),
    ],
)
def test_reals_and_counts(query, answer):
    assert queries(REALS).ask(query) == pytest.approx(answer, rel=1e-9)


COUNTS = np.arange(100)
RARE = stats.binom.pmf(COUNTS, 3000, 0.001)


@pytest.mark.parametrize(
    ("statement", "query", "answer"),
    [
        ("let n ~ Binomial(n=3000, p=0.001)", "P(X > n)", RARE @ ABOVE(COUNTS)),
        ("let n ~ Binomial(n=3000, p=0.001)", "E(n // 2) - E(n % 2)", RARE @ (COUNTS // 2 - COUNTS % 2)),
        ("let h ~ 2 if X > 0 else Normal(mean=-1, sd=1)", "P(h > 1)", 0.5 + 0.5 * ABOVE(2)),
        ("let h ~ normalize(Normal(mean=0, sd=1) + 3 * Normal(mean=4, sd=1))", "E(h)", 3),
        (
            "let h ~ 3 if X > 0 else Normal(mean=0, sd=1) var Z: real ~ Normal(mean=h, sd=1)",
            "P(Z > 1)",
            0.5 * ABOVE(-2) + 0.5 * ABOVE(0.5**0.5),
        ),
        ("param a = 2 var B: bool ~ a * X > 2", "P(B)", ABOVE(1)),
        ("param p = [0.2, 0.8] var H: real ~ Histogram(edges=[0, 1, 2], p=p)", "P(H > 1 | H > 0.5)", 8 / 9),
    ],
)
def test_draws_beside_a_real(statement, query, answer):
    text = f"var X: real ~ Normal(mean=0, sd=1) {statement} circuit c"
    assert queries(text).ask(query) == pytest.approx(answer, rel=1e-9)


@pytest.mark.parametrize(
    ("model", "query", "rule", "words"),
    [
        (DICE, "E(1 / N)", "invalid-value", "divides by zero (when N = 0)"),
        (DICE, "E([1, 2][N] if N < 3 else 0)", "invalid-index", "(when N = 2)"),
        (DICE, "P(Sky == 'cloudi')", "domain-mismatch", 'did you mean `"cloudy"`'),
        (DICE, "E(N + 'a')", "type-error", "cannot combine"),
        (DICE, "E({N + 0: 1, 3: 2}[3])", "invalid-value", "listed twice (when N = 3)"),
        (DICE, "E(sum(1 / k for k in range(2) if k + 6 < N))", "invalid-value", "(when k = 0, N = 7)"),
        (REALS, "P(log(X) > 0)", "invalid-value", "(when X < 0)"),
        (REALS, "P(X > K)", "not-tractable", "`X` and `K` together"),
        (REALS, "P(K % 2 = 0)", "not-tractable", "min(K, 100)"),
        (REALS, "E(exp(X))", "not-tractable", "products in pairs"),
        (REALS, "median(X)", "undefined-name", "model.quantile"),
    ],
)
def test_a_query_with_no_answer_says_why(model, query, rule, words):
    with pytest.raises(pclang.CircuitError) as caught:
        queries(model).ask(query)
    assert [each.rule for each in caught.value.diagnostics] == [rule]
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        ("var B: bool ~ A  var A: bool circuit c", "incomplete-scope", "`A`"),
        ("var A: bool ~ true circuit c = [A = true]", "not-decomposable", "is drawn with `~`"),
        (
            "var A: bool ~ Bernoulli(p=0.5) var B: bool circuit c = Bernoulli(B | p=A / 2)",
            "type-error",
            "`p`",
        ),
        ("var A: range(1, 3) ~ Choice(of=[1, 2]) var X[A]: bool circuit c", "type-error", "a size"),
        ("var A: bool ~ Bernoulli(A | p=0.5) circuit c", "type-error", "cannot be a node"),
        ("var A: real ~ Bernoulli(p=0.5) circuit c", "domain-mismatch", "needs a `bool`"),
        ("let h ~ Bernoulli(p=0.5) circuit c", "incomplete-scope", "no variable"),
        ("var X: real ~ Normal(mean=0, sd=1) var Y: real ~ 2 * X circuit c", "not-tractable", "value of `Y`"),
        (
            "var X: real ~ Normal(mean=0, sd=1) var Y: real ~ Normal(mean=X, sd=1e-12) circuit c",
            "invalid-parameter",
            "no joint density",
        ),
        (
            "var A: bool var B: bool ~ A circuit c = unnormalized(2 * [A = 1])",
            "not-tractable",
            "cannot be added",
        ),
        (
            "var A: bool ~ 0.5 * Bernoulli(p=1) + 0.4 * Bernoulli(p=0) circuit c",
            "weights-not-normalized",
            "0.9",
        ),
        ("var X: real ~ Normal(mean=0, sd=1) + 1 circuit c", "type-error", "cannot combine a draw"),
        ("var X: real ~ Normal(0, 1) circuit c", "invalid-parameter", "always named"),
        ("var A: bool ~ Choice(of=[]) circuit c", "invalid-parameter", "at least one"),
        ("var A[i in range(1, 3)]: bool ~ true circuit c", "type-error", "`range(N)`"),
        ("let h ~ Bernoulli(p=0.5 * h) var A: bool ~ h circuit c", "cyclic-definition", "`h`"),
        ("var A: bool ~ Bernoulli(p=0.5) circuit c | A, not A", "impossible-condition", "the ones before"),
        ("var A: range(3) ~ Choice(of=range(3)) circuit c | A", "type-error", "not an event"),
        ("var A: bool ~ Bernoulli(p=P(A)) circuit c", "type-error", "finished circuit"),
        (
            "var X: real ~ Normal(mean=0, sd=1) var A: bool ~ 1 / X > 0 circuit c | X = 0",
            "invalid-value",
            "X = 0",
        ),
        (
            "let h ~ Bernoulli(p=0.5) var X[2]: real ~ Normal(mean=h, sd=1) deterministic circuit c",
            "not-deterministic",
            "more than one way",
        ),
        (
            "let h(t) ~ 0 if t == 0 else Choice(of=[h(t - 1), 1 / (2 - t)]) var X: real ~ h(3) circuit c",
            "invalid-value",
            "divides by zero (when t = 2",
        ),
    ],
)
def test_a_wrong_story_gets_one_error(text, rule, words):
    ((found, message),) = errors(text)
    assert found == rule
    assert words in message


def test_a_failure_that_cannot_be_reached_is_no_error():
    text = """var A: range(3) ~ Choice(of=range(3)) var B: range(3) ~ (A + 1) % 3
        var C: real ~ 1 / (A - B) circuit c"""
    assert queries(text).ask("E(C)") == pytest.approx(-0.5)


def test_independent_failures_are_each_reported_but_not_what_follows_from_them():
    text = """var A: range(3) ~ Choice(of=range(3))
        var B: range(1, 3) ~ A  var C: range(2) ~ A  var D: range(1, 3) ~ B + (A == 0) * 5 circuit c"""
    assert [message[-12:] for _, message in errors(text)] == ["(when A = 0)", "(when A = 2)"]


def test_equal_variables_are_one_variable_in_a_node_and_equal_values_in_a_draw():
    text = """var X[3]: bool
        let others(x) = [other for other in X if other != x]
        var Unlike: range(3) ~ len(others(X[0]))
        circuit c = Bernoulli(X[0] | p=0.5) * prod(Bernoulli(x | p=0.25) for x in others(X[0]))"""
    assert queries(text).ask("P(Unlike = 2 | X[0])") == pytest.approx(0.75**2)


def test_a_list_of_variables_keeps_its_meaning_in_a_file_that_draws_nothing():
    text = """var X[2]: bool let others = [x for x in X if x != X[0]]
        circuit c = Bernoulli(X[0] | p=0.5) * Bernoulli(others[0] | p=0.25)"""
    assert queries(text).ask("P(others[0] = true)") == pytest.approx(0.25)


def test_a_real_that_is_fixed_keeps_its_column_as_a_point_mass():
    circuit = pclang.loads(
        "var A: bool ~ Bernoulli(p=0.5) var X: real ~ Normal(mean=A, sd=1) circuit c | X = 1"
    )
    assert circuit.log_mass == pytest.approx(math.log(stats.norm.pdf([0, 1]).mean()))
    assert Queries.over(circuit).ask("P(X = 1)") == 1


def test_arrays_with_several_indices():
    text = "var P[r in range(2)][c in range(3)]: range(9) ~ 3 * r + c circuit grid"
    circuit = pclang.loads(pclang.dumps(pclang.loads(text)))
    assert [each.name for each in circuit.variables[2:4]] == ["P[0][2]", "P[1][0]"]
    assert Queries.over(circuit).ask("E(sum(P[1]))") == 12


@pytest.mark.parametrize(
    "story",
    [
        "var X[t in range(T)]: bool ~ Bernoulli(p=0.5 if t == T - 1 else 0.9 if X[t + 1] else 0.2)",
        "let ok(t) ~ Bernoulli(p=0.99) let up(t) = t == 0 or ok(t) and up(t - 1) var A: bool ~ up(T)",
        "let step(t) ~ Choice(of=[1, 2]) let at(t, x) = x if t == T else at(t + 1, (x + step(t)) % 5)"
        " var A: range(5) ~ at(0, 0)",
        "var X[T]: bool ~ Bernoulli(p=0.5) var A: bool ~ len([x for x in X if x]) > 1",
    ],
)
def test_a_chain_takes_steps_in_proportion_to_its_length(story):
    programs = [analyze(f"let T = {length} {story} circuit c") for length in (300, 900)]
    short, long = (program.evaluator.work.steps for program in programs)
    assert programs[1].circuit
    assert long < 3.5 * short
    assert long / 900 * 100_000 < limits.STEPS


def test_a_story_that_is_too_wide_names_its_definitions():
    text = """var X[40]: bool ~ Bernoulli(p=0.5) let agrees(i, j) ~ Bernoulli(p=0.9 if X[i] == X[j] else 0.1)
        circuit c | all(agrees(i, j) for i in range(40) for j in range(i))"""
    ((rule, message),) = errors(text)
    assert rule == "not-tractable"
    assert "X[0]" in message


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("normalize([exp(-744), exp(-745)])[0]", 1 / (1 + math.exp(-1))),
        ("normalize([1e-400, 3e-400])[0]", 0.25),
        ("normalize([0.1 ** 400, 0.1 ** 401 * 10])[0]", 0.5),
        ("1e-200 * 1e-200 / 1e-300", 1e-100),
        ("(exp(-800) - exp(-801)) / -exp(-800)", math.exp(-1) - 1),
        ("log(sqrt(exp(-2000)))", -1000),
        ("0 < exp(-801) < exp(-800)", 1),
    ],
)
def test_a_number_that_underflows_keeps_its_digits(expression, answer):
    assert queries(DICE).ask(expression) == pytest.approx(answer, rel=1e-11, abs=0)


def test_tiny_weights_reach_the_circuit():
    node = "var A: bool circuit c = normalize(exp(-744) * [A = true] + exp(-745) * [A = false])"
    assert queries(node).ask("P(A)") == pytest.approx(1 / (1 + math.exp(-1)))
    story = "var A: bool ~ Bernoulli(p=exp(-900)) circuit c | A"
    assert pclang.loads(story).log_mass == pytest.approx(-900)


@pytest.mark.parametrize("log", [-744, -5000])
def test_tiny_weights_of_an_unnormalized_sum_keep_their_digits(log):
    text = f"var A: bool circuit c = unnormalized(exp({log}) * [A = true] + exp({log - 1}) * [A = false])"
    assert queries(text).ask("P(A)") == pytest.approx(1 / (1 + math.exp(-1)))
    assert pclang.loads(text).log_mass == pytest.approx(log + math.log1p(math.exp(-1)))


def test_tiny_weights_of_an_unnormalized_sum_take_no_param():
    text = "var A: bool param w = -744 circuit c = unnormalized(exp(w) * [A = true] + exp(w) * [A = false])"
    with pytest.raises(pclang.CircuitError, match="too small for a `param`"):
        pclang.loads(text)


def test_conveniences():
    ask = queries(DICE).ask
    assert ask("sum(i * a * b for i, (a, b) in enumerate(zip([1, 2, 3], range(4, 7))))") == 46
    assert ask("comb(50, 25) == 126410606437752 and floor(-0.5) == -1 and all([]) and not any([0])")
    assert ask("random(3, seed=1)[0]") == 0.13436424411240122


def test_a_root_at_zero_has_no_sign():
    # No short number solves x + 1 = 2 there, so the root comes back as it was found.
    formula = Formula("+", (Formula("", (), ()), 1.0), ())
    assert str(solving._simplest(formula, 2.0, -0.0)) == "0.0"
