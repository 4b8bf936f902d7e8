import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pclang import files, limits
from pclang.circuit import BOOL, Builder, Domain, Variable
from pclang.circuit.families import BY_NAME
from pclang.frontend import analyze, loads
from pclang.frontend.printing.printer import dumps
from pclang.frontend.printing.saving import save
from pclang.syntax.formatter import format_text
from tests.support.circuits import ALL_DOMAINS, every_family_circuit, random_circuit


def contents(circuit):
    """Every node's bits, numbered in the order in which a walk from the root meets them."""
    order, numbers, nodes = [circuit.root], {circuit.root: 0}, []
    for node in order:
        children = circuit.children[circuit.edges(node)].tolist()
        for child in children:
            if child not in numbers:
                numbers[child] = len(order)
                order.append(child)
        kind = circuit.kinds[node], circuit.leaf_families[node], circuit.leaf_variables[node]
        bits = circuit.weights[circuit.edges(node)].tobytes(), circuit.parameters_of(node).tobytes()
        nodes.append((*kind, *bits, [numbers[child] for child in children]))
    return circuit.name, circuit.variables, circuit.claims, nodes


def read(path):
    return loads(path.read_text(encoding="utf-8"), path)


def assert_round_trip(circuit):
    text = dumps(circuit)
    program = analyze(text)
    assert program.diagnostics == []
    assert contents(program.circuit) == contents(circuit)
    assert dumps(program.circuit) == text == format_text(text)
    assert all(each.uses for each in program.definitions.values())


def wide_mixture(seed, terms=9):
    """Long runs of like leaves, cut by shared nodes, under a dense layer of sums."""
    rng, builder = np.random.default_rng(seed), Builder()
    labels = Domain("labels", tuple("abcdefghij"))
    variables = [Variable(f"X[{i}]", BOOL) for i in range(12)] + [Variable(name, labels) for name in "ijklp"]
    shared = builder.leaf(BY_NAME["Bernoulli"], 0, [0.5])

    def product():
        coins = [builder.leaf(BY_NAME["Bernoulli"], v, [rng.random()]) for v in rng.permutation(11) + 1]
        coins.insert(rng.integers(12), shared)
        if rng.random() < 0.3:
            return builder.product(
                coins + [builder.leaf(BY_NAME["Indicator"], v, [v - 12]) for v in range(12, 17)]
            )
        dice = [builder.leaf(BY_NAME["Categorical"], v, rng.dirichlet(np.ones(10))) for v in range(12, 17)]
        return builder.product(dice[:1] + coins + dice[1:])

    products = [product() for _ in range(terms)]
    sums = [builder.sum(products, rng.dirichlet(np.ones(terms))) for _ in range(2)]
    return builder.finish(builder.sum(sums, [0.5, 0.5]), "wide", variables)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 7), st.none() | st.sampled_from(ALL_DOMAINS))
def test_random_circuits_round_trip(seed, variables, domain):
    assert_round_trip(random_circuit(seed, variables, zeros=True, domains=domain and [domain]))


@pytest.mark.parametrize("circuit", [every_family_circuit(), wide_mixture(0), wide_mixture(1, terms=70)])
def test_every_form_round_trips_with_and_without_arrays(circuit, tmp_path, monkeypatch):
    assert_round_trip(circuit)
    monkeypatch.setattr(limits, "NUMBERS_IN_TEXT", 0)
    save(circuit, path := tmp_path / "a: b.pc")
    assert contents(read(path)) == contents(circuit)
    assert format_text(text := path.read_text(encoding="utf-8")) == text


NAMES = st.text(max_size=6) | st.sampled_from(
    [
        "X",
        "X[0]",
        "X[1]",
        "X[2]",
        "X[01]",
        "X[0][0]",
        "i",
        "sum1",
        "product1",
        "prod",
        "range",
        "bool",
        "if",
        "P",
    ]
)


@given(
    st.lists(NAMES, min_size=5, max_size=5, unique=True),
    NAMES,
    st.lists(st.text(), min_size=2, max_size=2, unique=True),
)
def test_any_names_round_trip(names, title, labels):
    circuit = random_circuit(len(title), 5, domains=[BOOL, BOOL, Domain("labels", tuple(labels))], depth=2)
    variables = tuple(Variable(name, old.domain) for name, old in zip(names, circuit.variables, strict=True))
    assert_round_trip(replace(circuit, name=title, variables=variables))


def test_no_digit_is_lost():
    circuit = loads(
        "var X: real let n(m) = Normal(X | mean=m, sd=1)\n"
        "circuit c = n(0.1 + 0.2) / 3 + n(16777217) / 3 + n(-0.0) / 3 + 1e-300 * n(5e-324)"
    )
    again = loads(dumps(circuit))
    assert again.weights.tolist() == [1 / 3, 1 / 3, 1 / 3, 1e-300]
    assert again.parameters[::4].tobytes() == np.array([0.1 + 0.2, 16777217, -0.0, 5e-324]).tobytes()


def test_the_text_is_readable():
    text = """\
var X[4]: bool

# 25% of the rows
let product1_p = [0.1, 0.2, 0.3, 0.4]
let product1 = prod(Bernoulli(X[i] | p=product1_p[i]) for i in range(4))

# 75% of the rows
let product2_over = [3, 0, 1, 2]
let product2 = prod(Bernoulli(X[product2_over[i]] | p=0.5) for i in range(4))

circuit coins = 0.25 * product1 + 0.75 * product2
"""
    assert dumps(loads(text)) == text


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "NUMBERS_IN_TEXT", 100)
    save(wide_mixture(0), tmp_path / "model.pc")
    return tmp_path / "model.pc"


def test_saving_again_leaves_only_the_arrays_in_use(saved):
    for seed in (0, 1):
        save(wide_mixture(seed), saved)
        assert sorted(each.suffix for each in saved.parent.iterdir()) == [".npz", ".pc"]
        assert contents(read(saved)) == contents(wide_mixture(seed))
    save(loads("var A: bool circuit c = [A = 1]"), saved)
    assert list(saved.parent.iterdir()) == [saved]


def test_a_copy_keeps_its_arrays(saved):
    copy = shutil.copy(saved, saved.with_name("backup.pc"))
    save(wide_mixture(1), saved)
    assert contents(read(copy)) == contents(wide_mixture(0))


def test_stopping_between_the_two_files_leaves_the_old_pair(saved, monkeypatch):
    before = set(saved.parent.iterdir())

    def stop(path, text):
        assert len(list(saved.parent.glob("*.npz"))) == 2
        assert contents(read(saved)) == contents(wide_mixture(0))  # As a kill would leave it.
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "write_text", stop)
    with pytest.raises(KeyboardInterrupt):
        save(wide_mixture(1), saved)
    assert set(saved.parent.iterdir()) == before


def test_a_circuit_named_after_a_file_that_is_not_unicode_loads_back():
    circuit = replace(loads("var A: bool circuit c = [A = true]"), name="caf\udce9")
    assert loads(dumps(circuit)).name == "caf?"


def test_elements_of_different_types_are_not_declared_as_an_array():
    text = "var `X[0]`: bool\nvar `X[1]`: count\ncircuit m = [`X[0]` = true] * Poisson(`X[1]` | rate=2)"
    assert dumps(replace(loads(text), name="renamed")).startswith(text[:35])
