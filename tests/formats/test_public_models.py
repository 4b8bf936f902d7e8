"""Other tools' files against their published values, each through a saved and reloaded .pc file.

No check is left out. One could rest on a library's departure from the mathematics, such as SPFlow's floor
under zero densities, but none moves a published value here by as much as its tolerance.
"""

import json
import math

import numpy as np
import pytest

import pclang
from pclang import formats
from pclang.analysis import determinism
from tests.support import reference

PSDDS = [
    *(f"{name}.psdd.xz" for name in ["ad", "baudio", "insurance", "msnbc", "plants"]),
    *(f"{name}.psdd" for name in ["asia.uai", "kdd-6k", "little_4var", "mnist", "nltcs", "nltcs.clt"]),
    *(f"simple2.{number}.psdd" for number in (1, 2, 3)),
]
UNNORMALIZED = ["spflow-json/NIPS5.json", "spflow-json/NIPS10.json", "spflow-equation/nips40.txt"]
CIRCUITS = [
    *(f"psdd/{name}" for name in PSDDS),
    *UNNORMALIZED,
    "jpc/mnist_cats8_181.jpc.xz",
    "libra-spn/mnist_cats8_181.spn.xz",
    "libra-spn/nltcs.spn",
    "libra-ac/example.ac",
    "libra-ac/voting.ac.xz",
    "libra-ac/movie.ac.xz",
    "spflow-equation/speaker_FADG0.txt",
    "spflow-equation/readme_marginal.txt",
    "spflow-json/speaker_FADG0.json",
    "deeprob-json/nltcs.json",
    "deeprob-json/nltcs_clt.json",
    "deeprob-json/iris.json",
]
NETWORKS = ["alarm", "asia", "cancer", "child", "earthquake", "hepar2", "insurance", "sachs", "survey"]


@pytest.fixture(scope="module")
def circuits(public_data):
    return {
        entry["file"]: entry
        for entry in json.loads((public_data / "circuits/expected.json").read_text())["circuits"]
    }


@pytest.fixture(scope="module")
def networks(public_data):
    return json.loads((public_data / "networks/expected.json").read_text())["networks"]


def test_no_public_model_is_left_out(circuits, networks):
    assert (sorted(circuits), sorted(networks)) == (sorted(CIRCUITS), NETWORKS)


def reloaded(path, folder, **options):
    circuit, log_z, _ = formats.read(path, **options)
    formats.save(circuit, folder / "saved.pc")
    return pclang.compile(pclang.load(folder / "saved.pc")), log_z


def cells(circuit, row):
    values = np.array([np.nan if value in ("?", None) else value for value in row], dtype=float)
    if len(values) > len(circuit.variables):  # The circuit leaves out some of SPFlow's columns.
        values = values[[int(variable.name.removeprefix("V")) for variable in circuit.variables]]
    return values[None]


def check_table(model, log_z, folder, check):
    table = np.genfromtxt(folder / check["data"], delimiter=",", names=True)
    names = [variable.name for variable in model.circuit.variables]
    columns = names if set(names) <= set(table.dtype.names) else table.dtype.names[:-1]
    found = model.log_prob(np.column_stack([table[column] for column in columns])) + log_z
    np.testing.assert_allclose(found, table["log_likelihood"], rtol=0, atol=check["tolerance"])


def answer(model, log_z, data, check):
    query = check["query"]
    if query == "mean_log_likelihood":
        with np.load(data / "twenty" / f"{check['dataset']}.npz") as arrays:
            return model.log_prob(
                np.unpackbits(arrays[check["split"]], axis=1, count=int(arrays["columns"]))
            ).mean()
    if query == "entropy":
        return model.entropy()
    if query == "kl_divergence":
        rows = reference.assignments(model.circuit)
        p, q = model.log_prob(rows), pclang.compile(data / "circuits" / check["other"]).log_prob(rows)
        possible = p > -math.inf
        return np.exp(p[possible]) @ (p[possible] - q[possible])
    row = cells(model.circuit, check["row"])
    log = model.log_prob(model.map(row) if query == "mpe_log_joint" else row)[0] + log_z
    if query == "probability":
        return math.exp(log)
    assert query in ("log_likelihood", "mpe_log_joint", "log_value", "log10_value")
    return log / math.log(10) if query == "log10_value" else log


@pytest.mark.parametrize("name", CIRCUITS)
def test_circuit(public_data, tmp_path, circuits, name):
    model, log_z = reloaded(public_data / "circuits" / name, tmp_path, normalize=name in UNNORMALIZED)
    assert len(model.circuit.variables) == circuits[name]["facts"]["variables"]
    if name.startswith("psdd/"):
        assert determinism.check(model.circuit).holds
    for check in circuits[name]["checks"]:
        if "data" in check:
            check_table(model, log_z, public_data / "circuits", check)
        else:
            expected = pytest.approx(float(check["value"]), rel=0, abs=check["tolerance"])
            assert answer(model, log_z, public_data, check) == expected, check


@pytest.mark.parametrize("name", UNNORMALIZED)
def test_unnormalized_histograms_are_refused(public_data, name):
    with pytest.raises(pclang.CircuitError, match=r"(?s)histogram.*add up to 1\.\d+, not 1.*--normalize"):
        pclang.load(public_data / "circuits" / name)


def test_a_uai_network_is_the_psdd_compiled_from_it(public_data):
    network, psdd = (
        pclang.load(public_data / "circuits/psdd" / name) for name in ("asia.uai", "asia.uai.psdd")
    )
    rows = reference.assignments(network)
    assert np.exp(reference.log_prob(network, rows)) == pytest.approx(
        np.exp(reference.log_prob(psdd, rows)), abs=1e-6
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_network(public_data, tmp_path, networks, name):
    model, _ = reloaded(public_data / "networks" / networks[name]["file"], tmp_path)
    assert "deterministic" in model.circuit.claims  # Loading has proved it.
    domains = {variable.name: variable.domain for variable in model.circuit.variables}
    for case in networks[name]["cases"]:
        evidence = case["evidence"]
        assert model.log_prob(evidence) == pytest.approx(case["log_p_evidence"], rel=0, abs=1e-9)
        if "posterior" in case:
            variable, expected = case["posterior"]["variable"], case["posterior"]["probabilities"]
            found = dict(zip(domains[variable].states, model.posterior(evidence, variable), strict=True))
            assert found == pytest.approx(expected, rel=0, abs=1e-9)
            assert model.log_prob(model.map(evidence)) == pytest.approx(
                case["mpe"]["log_joint"], rel=0, abs=1e-9
            )
