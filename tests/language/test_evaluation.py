import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pclang import CircuitError
from pclang.circuit import PRODUCT, SUM
from pclang.frontend import analyze, loads
from pclang.frontend.assembly import HANDWRITTEN
from pclang.frontend.interpreter import columns
from pclang.frontend.interpreter.evaluator import Evaluator
from pclang.frontend.printing.printer import dumps
from pclang.frontend.semantics.values import show
from pclang.syntax import Source, parse_expression
from tests.support.reference import assignments, log_prob

HEAD = "var A, B: bool\nlet a = [A = 1] let na = [A = 0] let b = [B = 1] let nb = [B = 0]\n"


def value(text, evaluator=None, answer=None):
    source = Source(text)
    return (evaluator or Evaluator.over(None)).evaluate(parse_expression(source), answer)


def rules(text, **options):
    return [each.rule for each in analyze(text, **options).diagnostics]


def as_tuples(item):
    return tuple(map(as_tuples, item)) if isinstance(item, list) else item


@pytest.mark.parametrize(
    "text",
    [
        "-2 ** 2 + 2 ** -1 + 2 ** 3 ** 2 - 7 // 2 * 3 % 4 - 1_000 / 8",
        "[0.5] * 2 + [1, 2] + 2 * [3]",
        "'a' + 'b' * 2",
        "[[i, j] for i in range(4) if i != 1 for j in range(i) if j % 2 == 0]",
        "[[i for i in range(i)] for i in range(5)]",
        "{k: len(k) for k in ['a', 'bc']}['bc']",
        "[1 < 2 <= 2, 3 < 2 < 1 / 0, 2 in [1, 2], 2.5 in range(4), 'x' not in {'x': 1}, 0.5 in {0.5, 1}]",
        "[0 or 5, 0 and 1 / 0, not [], 1 if '' else 2, [1, [2]] == [1.0, [2]], {1: 2} != {1: 3}]",
        "[min(3, 1), max([2, 7]), abs(-2), sum(range(5)), sum([]), len(range(9, 0, -2)), range(2, 9)[3]]",
        "[exp(1), log(10), sqrt(2), prod(i for i in range(1, 6)), prod([]), -inf]",
        "[s for s in {'b': 1, 'a': 2}]",
        "[{1, 2} == {2, 1}, {'a', 'b'} != {'b', 'a'}, {1, 2} == {2.0, 1}, {1, 2} in [{2, 1}], {1} == [1]]",
        "[{1: 2, 3: 4} == {3: 4, 1: 2}, {} == {i for i in []}, range(2) == {0, 1}, range(2) == range(0, 2)]",
    ],
)
def test_values_are_pythons(text):
    assert value(text) == as_tuples(
        eval(text, {name: getattr(math, name) for name in ("exp", "log", "sqrt", "prod", "inf")})
    )


ARITHMETIC = st.recursive(
    st.sampled_from(["0", "1", "2", "7", "0.5", "1e-3"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "//", "%", "<", "==", "and", "or"]), inner).map(
            " ".join
        ),
        inner.map("({})".format),
        inner.map("-{}".format),
        st.tuples(inner, inner, inner).map(lambda parts: "({} if {} else {})".format(*parts)),
    ),
)


@given(ARITHMETIC)
def test_random_arithmetic_is_pythons(text):
    try:
        expected = eval(text)
    except ZeroDivisionError:
        with pytest.raises(CircuitError, match="divides by zero"):
            value(text)
    else:
        assert value(text) == expected


@pytest.mark.parametrize(
    ("root", "sums", "products", "probabilities"),
    [
        ("(0.2 * a * b + 0.3 * a * nb) + 0.5 * na * b", 1, 3, [0, 0.5, 0.3, 0.2]),
        ("sum(sum(0.25 * x * y for y in [b, nb]) for x in [a, na])", 1, 4, [0.25] * 4),
        ("0.5 * (0.4 * a + 0.6 * na) * b + a * nb / 2", 2, 2, [0, 0.3, 0.5, 0.2]),
        ("(0.3 * a) * b + prod([0.7, na, nb])", 1, 2, [0.7, 0, 0, 0.3]),
        ("normalize(sum(k * a * b for k in [1, 2]) + (na * b if 1 else 0))", 1, 3, [0, 0.25, 0, 0.75]),
        ("normalize(2 ** 2000 * a + 2 ** 2000 * na) * b", 1, 1, [0, 0.5, 0, 0.5]),
        ("(sum([]) + 1 * a) * prod([]) * b", 1, 1, [0, 0, 0, 1]),
    ],
)
def test_where_nodes_begin_and_weights_go(root, sums, products, probabilities):
    circuit = loads(f"{HEAD}circuit c = {root}")
    assert ((circuit.kinds == SUM).sum(), (circuit.kinds == PRODUCT).sum()) == (sums, products)
    np.testing.assert_allclose(np.exp(log_prob(circuit, assignments(circuit))), probabilities)


def test_a_sum_is_checked_when_it_is_named():
    assert rules(f"{HEAD}let s = 2 * a + 5 * na circuit c = normalize(s) * b") == ["weights-not-normalized"]


@pytest.mark.parametrize(("weight", "found"), [(0.499999, []), (0.499998, ["weights-not-normalized"])])
def test_rounding_is_allowed_to_a_millionth(weight, found):
    assert rules(f"{HEAD}circuit c = (0.5 * a + {weight} * na) * b") == found


def test_equal_arguments_share_one_node():
    circuit = loads(
        "var A: bool let f(p) = Categorical(A | p=p) circuit c = f([0.5, 0.5]) / 2 + f([1/2] * 2) / 2"
    )
    assert circuit.num_nodes == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2.0", "2"),
        ("[2.0, 1.0]", "[2, 1]"),
        ("[[2.0], 1]", "[[2], 1]"),
        ("{1: 2, 3: 4}", "{3: 4, 1: 2}"),
        ("{1.0: 2}", "{1: 2}"),
        ("{1: 2}", "[1, 2]"),
        ("{0.5, 1.5}", "{1.5, 0.5}"),
        ("{1, 2}", "{2, 1}"),
    ],
)
def test_an_earlier_call_does_not_change_a_later_one(first, second):
    program = analyze(f"let f(x) = x let both = [f({first}), f({second})]")
    assert [show(each) for each in program.definitions["both"].results[()]] == [first, second]


def test_a_state_whose_quotes_a_shell_took_is_named():
    program = analyze('var A: {"a", "b"} circuit c = [A = "a"]')
    with pytest.raises(CircuitError, match='did you mean `"a"`'):
        value("P(A = a)", program.evaluator)


def test_a_range_stands_for_its_numbers():
    text = "var X: real circuit c = Histogram(X | edges=range(4), p=normalize(range(1, 4)))"
    assert np.exp(log_prob(loads(text), np.array([[0.5], [2.5]]))) == pytest.approx([1 / 6, 3 / 6])


def test_variables_keep_their_written_order_and_builtin_names():
    circuit = loads(
        "var X[len(sum)]: bool  var sum[2]: range(2)  var count: count\n"
        "circuit c = prod([x = 1] for x in X + sum) * [count = sum([3, 4])]"
    )
    assert [each.name for each in circuit.variables] == ["X[0]", "X[1]", "sum[0]", "sum[1]", "count"]
    assert log_prob(circuit, np.array([[1, 1, 1, 1, 7]])) == 0


def test_a_missing_variable_is_one_finding_that_names_the_term():
    text = "var A, B: bool let u(x) = Bernoulli(x | p=0.5) circuit c = 0.5 * u(A) + 0.5 * u(A) * u(B)"
    (finding,) = analyze(text).diagnostics
    assert "term 1 lacks `B`" in finding.message


def test_a_required_property_is_checked_but_not_claimed():
    assert rules(f"{HEAD}circuit c = 0.5 * a * b + 0.5 * a * b", require=["deterministic"]) == [
        "not-deterministic"
    ]
    assert analyze(f"{HEAD}circuit c = a * b", require=["deterministic"]).circuit.claims == frozenset()


def test_the_fix_for_weights_repairs_the_file():
    text = f"{HEAD}circuit c = (2 * a + 6 * na) * b"
    program = analyze(text)
    (error,) = program.diagnostics
    assert program.graph.weights[:2].tolist() == [2, 6]
    for span, new in reversed(error.fix.edits):
        text = text[: program.source.offset(*span[:2])] + new + text[program.source.offset(*span[2:]) :]
    assert not error.fix.safe
    assert loads(text).weights[:2].tolist() == [0.25, 0.75]


def test_a_dag_of_sixty_levels_is_never_walked_as_a_tree():
    circuit = loads(
        "var A: bool let n(k) = 0.5 * n(k - 1) + 0.5 * n(k - 1) if k else [A = 1] circuit c = n(60)"
    )
    assert loads(dumps(circuit)).num_edges == 120


def test_recursion_100_000_deep():
    text = "var N: count let depth(n) = 1 + depth(n - 1) if n else 0 circuit c = [N = depth(100_000)]"
    assert loads(text).parameters.tolist() == [100_000]


def test_a_chain_of_50_000_names_loads_prints_and_pickles():
    chain = "".join(f"let n{k} = sum([n{k + 1}])\n" for k in range(50_000))
    circuit = loads(f"var A: bool circuit c = n0\n{chain}let n50000 = [A = 1]")
    assert pickle.loads(pickle.dumps(circuit)).describe(1) == "the sum `n49999` at <string>:50001"
    assert dumps(circuit).count("sum([") == 50_000


def test_a_circuit_keeps_its_text_unless_it_is_long_and_has_no_param():
    text = "var A: bool param p = 0.5 circuit c = Bernoulli(A | p=p)" + " " * HANDWRITTEN
    assert pickle.loads(pickle.dumps(loads(text))).origin.text == text
    assert not hasattr(loads(text.replace("param", "let")).origin, "text")


def test_a_query_gets_its_local_names_and_waits_for_an_assert():
    program = analyze(f"{HEAD}circuit c = a * b let both = [P(A = k + 1) for k in range(2)]")
    assert value("both", program.evaluator, lambda call, at: at.evaluate(call.arguments[0].right)) == (1, 2)
    assert rules("var A: bool circuit c = Bernoulli(A | p=P(A = 1))") == ["type-error"]


@pytest.mark.parametrize(
    "item",
    [
        "Bernoulli(X[i] | p=p[i])",
        "Bernoulli(X[order[i]] | p=p[1 + i])",
        "Bernoulli(X[i] | p=p[2 + i])",
        "Bernoulli(X[i + -1] | p=0.5)",
        "Bernoulli(X[i] | p=order[i])",
        "Bernoulli(X[i] | p=rows[i])",
        "Bernoulli(p[i] | p=0.5)",
        "Normal(X[i] | mean=0, sd=1)",
        "Categorical(X[i] | p=rows[i])",
        "Categorical(X[i] | p=rows[i + 1])",
        "Categorical(X[0] | p=[0.5, 0.5])",
        "Bernoulli(X[4 - i] | p=p[5 - i])",
        "ones[i] * coin(i)",
        "p[i] * coins[i]",
    ],
)
def test_running_a_loop_by_columns_changes_nothing(item, monkeypatch):
    text = f"""
        var X[5]: bool
        let p = [0.1, 0.2, 0, 1, 0.5, 0.6] let order = [4, 2, 0, 1, 3] let ones = [1] * 5
        let rows = [[0.5, 0.5], [1, 0], [0.1, 0.9], [0, 1], [0.3, 0.7], [0.3, 0.3]]
        let coin(i) = [X[i] = 1] let coins = [coin(i) for i in range(5)]
        circuit c = prod({item} for i in range(5))"""

    def outcome():
        program = analyze(text)
        return program.diagnostics or dumps(program.circuit)

    by_columns = outcome()
    monkeypatch.setattr(columns, "broadcast", lambda body, term: None)
    assert outcome() == by_columns
