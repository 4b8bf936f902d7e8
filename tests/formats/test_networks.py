"""Variable elimination against the product of the tables."""

import itertools
import math

import numpy as np
import pytest

import pclang
from pclang.circuit import SUM
from tests.formats import samples
from tests.support import reference


def uai(kind, sizes, scopes, tables):
    lines = [kind, len(sizes), *sizes, len(scopes)]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope in scopes]
    lines += [" ".join(map(str, [table.size, *table.ravel().tolist()])) for table in tables]
    return "\n".join(map(str, lines))


def grid(side):
    cells = np.arange(side * side).reshape(side, side)
    return [pair for rows in (cells, cells.T) for row in rows.tolist() for pair in itertools.pairwise(row)]


@pytest.mark.parametrize("kind", ["BAYES", "MARKOV"])
@pytest.mark.parametrize("seed", range(15))
def test_random_networks(read_text, kind, seed):
    rng = np.random.default_rng(seed)
    sizes, order = rng.integers(1, 4, size=6), rng.permutation(6)
    if kind == "BAYES":
        scopes = [[*rng.permutation(order[:i])[: rng.integers(4)], order[i]] for i in range(6)]
    else:
        scopes = [rng.permutation(6)[: rng.integers(4)] for _ in range(5)]
    tables = [np.array(rng.choice([0.0, 1.0, 1.0, 2.5], size=sizes[scope])) for scope in scopes]
    for table in tables:
        table[(..., 0) if table.ndim else ()] += 1
        if kind == "BAYES":
            table /= table.sum(axis=-1, keepdims=True)

    circuit, log_z, normalized = read_text(uai(kind, sizes, scopes, tables))
    rows = np.array(list(np.ndindex(*sizes)))
    expected = [
        math.prod(t[tuple(row[scope])] for scope, t in zip(scopes, tables, strict=True)) for row in rows
    ]
    assert np.exp(reference.log_prob(circuit, rows.astype(float)) + log_z) == pytest.approx(
        expected, 1e-12, 0
    )
    assert normalized == (kind == "MARKOV")
    assert circuit.claims == {"deterministic"}
    assert circuit.weights.min(initial=1) > 0


def test_zeros_and_equal_rows_make_no_nodes(read_text):
    scopes = [[0], [0, 1], [1, 2]]
    tables = [np.full(50, 0.02), np.eye(50), np.full((50, 2), 0.5)]
    circuit = read_text(uai("BAYES", [50, 50, 2], scopes, tables)).circuit
    assert circuit.num_edges < 300
    assert np.count_nonzero(circuit.kinds == SUM) == 1


def test_a_long_chain_and_a_wide_star_stay_linear(read_text):
    table = np.array([[0.9, 0.1], [0.3, 0.7]])
    for parent in (lambda child: child - 1, lambda child: 0):
        scopes = [[0], *([parent(child), child] for child in range(1, 1500))]
        circuit = read_text(uai("BAYES", [2] * 1500, scopes, [table[0], *[table] * 1499])).circuit
        assert circuit.num_edges < 10 * 1500
        assert reference.log_prob(circuit, np.zeros((1, 1500))) == pytest.approx([1500 * math.log(0.9)])


def test_a_wide_network_is_refused_with_its_size(read_text):
    scopes = grid(24)
    with pytest.raises(pclang.CircuitError, match=r"(?s)too wide.*--max-edges"):
        read_text(uai("MARKOV", [2] * 24**2, scopes, [np.ones((2, 2))] * len(scopes)), max_edges=10_000)


def test_a_default_row_cannot_fill_a_huge_table(read_text):
    names = [f"v{i}" for i in range(31)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}\n" for name in names)
    with pytest.raises(pclang.CircuitError, match="10,000,000 entries"):
        read_text(text + f"probability ( v0 | {', '.join(names[1:])} ) {{ default 0.5, 0.5; }}")


def joint(circuit):
    return np.exp(reference.log_prob(circuit, reference.assignments(circuit))).tolist()


PAIR = "BAYES 3 2 3 2 3\n1 0{0}\n1 1{0}\n3 0 1 2{0}\n2 .25 .75 3 .2 .3 .5 12 {1}".format
STANDARD_PAIR = PAIR("", ".1 .9 .2 .8 .3 .7 .4 .6 .5 .5 .6 .4")
FIELD = "MARKOV\n2{}\n2 3 1\n2 0 1\n6{}\n{}".format


@pytest.mark.parametrize(
    ("order", "text", "standard"),
    [
        ("pyagrum", PAIR("   # name", ".1 .9 .4 .6 .2 .8 .5 .5 .3 .7 .6 .4"), STANDARD_PAIR),
        (
            "pyagrum",
            PAIR("   # a", ".1 .9 .4 .6 .2 .8 .5 .5 .3 .7 .6 .4").replace("# a", "# f(x)", 1),
            STANDARD_PAIR,
        ),
        ("pgmpy", PAIR("", ".1 .4 .2 .5 .3 .6 .9 .6 .8 .5 .7 .4"), STANDARD_PAIR),
        ("pyagrum", FIELD(" # nbr Nodes", " # {0, 1}", "1 4 2 5 3 6"), FIELD("", "", "1 2 3 4 5 6")),
    ],
)
def test_a_writers_own_table_order_is_refused_until_it_is_named(read_text, order, text, standard):
    for normalize in (False, True):
        with pytest.raises(pclang.CircuitError, match=f"--table-order {order}") as caught:
            read_text(text, normalize=normalize)
        assert "--normalize" not in str(caught.value)
    expected = joint(read_text(standard).circuit)
    assert joint(read_text(text, table_order=order).circuit) == pytest.approx(expected)
    assert joint(read_text(text, table_order="standard", normalize=True).circuit) != pytest.approx(expected)


def test_marks_of_a_writer_do_not_matter_where_the_orders_agree(read_text):
    marked = samples.UAI.replace("1 0\n2 0 1\n", "1 0   # a\n2 0 1   # b\n")
    assert joint(read_text(marked).circuit) == joint(read_text(samples.UAI).circuit)
    marked = FIELD(" # nbr Nodes", " # {1, 0}", "1 2 3 4 5 6")
    assert joint(read_text(marked).circuit) == pytest.approx(np.arange(1, 7) / 21)


def test_xdsl_from_pyagrum_is_read_in_the_order_of_its_version(read_text):
    def cpt(name, size, parents, numbers):
        states = "".join(f'<state id="s{i}"/>' for i in range(size))
        return f'<cpt id="{name}">{states}{parents}<probabilities>{numbers}</probabilities></cpt>'

    nodes = cpt("a", 2, "", ".25 .75") + cpt("b", 3, "", ".2 .3 .5")
    nodes += cpt("c", 2, "<parents>a b</parents>", ".1 .9 .4 .6 .2 .8 .5 .5 .3 .7 .6 .4")
    text = f'<smile><nodes>{nodes}</nodes><extensions><genie app="aGrUM 3.3.1"/></extensions></smile>'
    expected = pytest.approx(joint(read_text(STANDARD_PAIR).circuit))
    assert joint(read_text(text).circuit) == expected
    assert joint(read_text(text.replace("aGrUM", "GeNIe")).circuit) != expected
    with pytest.raises(pclang.CircuitError, match="--table-order pyagrum"):
        read_text(text.replace("3.3.1", "4.0.0"))
    assert joint(read_text(text.replace("3.3.1", "4.0.0"), table_order="pyagrum").circuit) == expected


@pytest.mark.parametrize(
    "note", ["source = https://example.org/b", "note = a /* b", 'size = 5" {x}', '"a; b"', "a = (b | c"]
)
@pytest.mark.parametrize(
    "states",
    [
        ("low(<5)", "high(>=5)"),
        ("(0, 5]", "(5, 10]"),
        ("[0;1[", "[1;2]"),
        ("table", "property"),
        ("a://b", "c)"),
    ],
)
def test_text_in_bif_is_not_taken_for_syntax(read_text, note, states):
    circuit = read_text(
        f"network n {{ property {note} ;\n}}\n"
        f"variable A(1) {{ type discrete [2] {{ {', '.join(states)} }}; property {note};\n}}\n"
        "variable type { type discrete [2] { x, // the first (of two)\n y }; }\n"
        "probability ( A(1) ) { table 0.25 // p(low | nothing);\n 0.75; }\n"
        f"probability ( type | A(1) ) {{ property {note} ; ({states[0]}) 0.1, 0.9;\n default 0.5, 0.5; }}"
    ).circuit
    assert [(v.name, v.domain.states) for v in circuit.variables] == [("A(1)", states), ("type", ("x", "y"))]
    assert joint(circuit) == pytest.approx([0.025, 0.225, 0.375, 0.375])


def test_no_row_of_a_bif_table_is_lost_to_its_default(read_text):
    network = (
        "variable A {{ type discrete [2] {{ a, b }}; }} variable B {{ type discrete [2] {{ x, y }}; }}\n"
        "probability ( A ) {{ table 0.25, 0.75; }} probability ( B | A ) {{ {} default 0.5, 0.5; }}"
    ).format
    inches = network('property width = 5"; (a) 0.1, 0.9; property height = 7";')
    assert joint(read_text(inches).circuit) == pytest.approx([0.025, 0.225, 0.375, 0.375])
    with pytest.raises(pclang.CircuitError, match="`property`"):
        read_text(network("property without its semicolon\n (a) 0.1, 0.9;"))
    with pytest.raises(pclang.CircuitError, match="given twice"):
        read_text(network("default 0.1, 0.9;"))


def test_xml_is_read_in_the_encoding_that_it_declares(read_text):
    circuit = read_text(samples.XDSL.replace("Fever", "Fièvre").encode("latin-1")).circuit
    assert circuit.variables[2].name == "Fièvre"


def test_hugin_normalizes_each_row(read_text):
    counts = samples.HUGIN.replace("(0.5 0.3 0.2)", "(5 3 2)")
    assert joint(read_text(counts, normalize=True).circuit) == pytest.approx(
        joint(read_text(samples.HUGIN).circuit)
    )


def test_a_lone_hugin_class_is_a_plain_network(read_text):
    body = samples.HUGIN.split("\n", 2)[2]
    lone = f"class Lawn\n{{\n inputs = ();\n node_size = (80 40);\n instance = 1;\n{body}}} % class Lawn\n"
    assert joint(read_text(lone).circuit) == pytest.approx(joint(read_text(samples.HUGIN).circuit))


def test_hugin_names_may_hold_spaces_as_bnlearn_writes_them(read_text):
    text = samples.HUGIN.replace("Rain", "M. Rain").replace("Grass", "node-caps")
    circuit = read_text(text).circuit
    assert [variable.name for variable in circuit.variables] == ["M. Rain", "Hose", "node-caps"]
    assert joint(circuit) == pytest.approx(joint(read_text(samples.HUGIN).circuit))
    with pytest.raises(pclang.CircuitError, match="more than one way"):
        read_text(text + 'node M. Rain Hose { states = ("a" "b"); }')


def test_a_projection_on_every_variable_is_no_projection(read_text):
    assert read_text("c p show 1 2 3 0\n" + samples.CNF).log_z == pytest.approx(np.log(4))


def test_a_tiny_cause_of_a_noisy_max_keeps_its_digits(read_text):
    circuit = read_text(samples.XDSL.replace("0.01 0.04 0.95", "1e-30 0 1")).circuit
    found = np.exp(reference.log_prob(circuit, np.array([[0.0, 2, 0, 0]])))
    assert found == pytest.approx([0.525e-30], rel=1e-12, abs=0)


def test_a_noisy_max_of_many_parents_stays_small(read_text):
    count, rng = 40, np.random.default_rng(0)
    priors, causes = rng.uniform(0, 0.2, count), rng.dirichlet([1, 1, 5], count)
    states = '<state id="yes"/><state id="no"/>'
    nodes = [
        f'<cpt id="c{i}">{states}<probabilities>{p} {1 - p}</probabilities></cpt>'
        for i, p in enumerate(priors)
    ]
    parents = " ".join(f"c{i}" for i in range(count))
    parameters = " ".join(f"{a} {b} {c} 0 0 1" for a, b, c in causes)
    nodes.append(
        f'<noisymax id="Y"><state id="high"/>{states}<parents>{parents}</parents>'
        f"<strengths>{'0 1 ' * count}</strengths><parameters>{parameters} 0 0.25 0.75</parameters></noisymax>"
    )
    circuit = read_text(f"<smile><nodes>{''.join(nodes)}</nodes></smile>").circuit
    assert len(circuit.variables) == count + 1 and circuit.num_edges < 100 * count
    rows = np.full((2, count + 1), np.nan)
    rows[:, -1] = 0, 2
    expected = [1 - np.prod(1 - priors * causes[:, 0]), 0.75 * np.prod(1 - priors * (1 - causes[:, 2]))]
    for each in (circuit, pclang.loads(pclang.dumps(circuit))):
        assert np.exp(reference.log_prob(each, rows)) == pytest.approx(expected)
