"""A command's second run on a large file starts from the cache, and never from a stale or damaged entry."""

import os
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pclang import formats
from pclang.analysis import determinism
from pclang.cli import main
from pclang.codegen.plan import queries
from pclang.runtime import cache, cached_circuits

SAVED = sorted((Path(__file__).parents[1] / "release" / "saved").glob("*/*.pc"))
MODEL = """
import part = "part.pc"
var B: bool
let p = 0.25
circuit c = part * Bernoulli(B | p=p)
"""
PART = 'var A: bool\ncircuit part = Bernoulli(A | p=load("p.npz", "p"))\n'


@pytest.fixture
def loads(tmp_path, monkeypatch, private_cache):
    """In a folder with a model, the list of the files that have been loaded and of the plans made."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cached_circuits, "LEAST_EDGES", 0)
    for name, text in {"m.pc": MODEL, "part.pc": PART, "rows.csv": "A,B\n" + "1,1\n" * 20}.items():
        Path(name).write_text(text)
    np.savez("p.npz", p=0.5)
    calls, load, finish = [], formats.load, queries.finish
    monkeypatch.setattr(formats, "load", lambda *given: calls.append("load") or load(*given))
    monkeypatch.setattr(queries, "finish", lambda *given: calls.append("plan") or finish(*given))
    return calls


def run(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def chance(*options):
    return round(float(np.exp(float(run("eval", "m.pc", "rows.csv", "--mean", *options)))), 9)


def entries():
    return sorted(Path(os.environ["PCLANG_CACHE_DIR"], "circuits").iterdir())


def test_the_second_run_neither_loads_nor_plans(loads):
    assert (chance(), chance(), loads) == (0.125, 0.125, ["load", "plan"])


def test_a_row_that_needs_another_tier_is_planned_for_once(loads):
    chance()
    Path("rows.csv").write_text("A,B\n" + "1,\n" * 20)
    assert (chance(), chance(), loads) == (0.5, 0.5, ["load", "plan", "plan"])


@pytest.mark.parametrize(
    "command",
    [
        "eval m.pc gaps.csv --posteriors --explain",
        "map m.pc gaps.csv",
        "impute m.pc gaps.csv",
        "sample m.pc -n 9 --seed 1",
    ],
)
def test_each_command_answers_the_same_from_the_cache(loads, command, monkeypatch):
    Path("gaps.csv").write_text("A,B\n" + "1,\n,0\n0,1\n" * 4)
    first, second = run(*command.split()), run(*command.split())
    assert loads.count("load") == 1
    monkeypatch.setattr(cached_circuits, "LEAST_EDGES", np.inf)
    assert first == second == run(*command.replace("m.pc", str(Path("m.pc").absolute())).split())


def keeping_the_time(path, change):
    before = Path(path).stat()
    change()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_each_input_counts_by_its_content(loads):
    assert chance() == 0.125
    keeping_the_time("p.npz", lambda: np.savez("p.npz", p=0.1))
    assert chance() == 0.025
    keeping_the_time("m.pc", lambda: Path("m.pc").write_text(MODEL.replace("0.25", "0.75")))
    assert chance() == 0.075
    Path("part.pc").write_text(PART.replace("p=load", "p=1 - load"))
    assert chance() == 0.675
    assert (chance("--set", "p=1"), chance("--set", "p=0.5"), chance()) == (0.9, 0.45, 0.675)
    Path("p.npz").unlink()
    assert CliRunner().invoke(main, ["eval", "m.pc", "rows.csv"]).exit_code == 1


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_link_that_is_pointed_elsewhere_counts(loads):
    np.savez("other.npz", p=0.1)
    Path("p.npz").rename("first.npz")
    for target, expected in [("first.npz", 0.125), ("other.npz", 0.025)]:
        Path("p.npz").unlink(missing_ok=True)
        Path("p.npz").symlink_to(target)
        assert chance() == expected


def test_other_software_loads_again(loads, monkeypatch):
    chance()
    monkeypatch.setattr(cached_circuits, "_software", lambda: "next")
    assert (chance(), loads) == (0.125, ["load", "plan"] * 2)


def test_a_file_that_changes_while_it_is_loaded_is_not_kept(loads):
    def load():
        graph = formats.load("m.pc")
        Path("m.pc").write_text(MODEL.replace("0.25", "0.5"))
        return graph

    assert cached_circuits.load_cached(Path("m.pc"), "", load).identity is None


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:-1] + b"\x01", lambda b: b"", bytes.upper])
def test_damaged_entries_are_ignored(loads, damage):
    chance()
    for entry in entries():
        entry.write_bytes(damage(entry.read_bytes()))
    assert (chance(), loads) == (0.125, ["load", "plan"] * 2)


def test_the_cache_stays_within_its_size(loads, monkeypatch):
    monkeypatch.setattr(cache, "ARRAYS_SIZE_LIMIT", 40_000)
    for tenths in range(1, 9):
        assert chance("--set", f"p={tenths / 10}") == tenths / 20
    assert 0 < sum(entry.stat().st_size for entry in entries()) <= 40_000


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_circuit_comes_back_whole(path, monkeypatch):
    monkeypatch.setattr(cached_circuits, "LEAST_EDGES", 0)
    first, identity = cached_circuits.load_cached(path, "", lambda: formats.load(path))
    second, again = cached_circuits.load_cached(path, "", pytest.fail)
    assert identity == again and second.describe(second.root) == first.describe(first.root)
    assert (second.proved_children is second.children) == (first.proved_children is first.children)
    for name in {field.name for field in fields(first)} - {
        "origin",
        "bindings",
        "unnormalized",
        "proved_children",
    }:
        ours, theirs = getattr(first, name), getattr(second, name)
        assert type(ours) is type(theirs) or name == "log_mass"
        np.testing.assert_equal(theirs, ours)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_link_to_a_file_that_was_imported_already_counts(loads):
    Path("m.pc").write_text(
        'import old = "part.pc"\nimport new = "latest.pc"\nvar B: bool\n'
        "circuit c = (0.5 * old + 0.5 * new) * [B = true]\n"
    )
    Path("next.pc").write_text("var A: bool\ncircuit part = Bernoulli(A | p=0.9)\n")
    for target, expected in [("part.pc", 0.5), ("next.pc", 0.7)]:
        Path("latest.pc").unlink(missing_ok=True)
        Path("latest.pc").symlink_to(target)
        assert chance() == expected


def test_a_file_that_was_looked_for_and_appears_later_counts(loads):
    def width():
        return len(run("sample", "f.sdd", "-n", "1").split()[0].split(","))

    Path("f.sdd").write_text("sdd 1\nL 0 0 1\n")
    assert width() == 1
    Path("f.vtree").write_text("vtree 3\nL 0 1\nL 2 2\nI 1 0 2\n")
    assert width() == 2


@pytest.mark.parametrize("other", ["[A = false]", "Bernoulli(A | p=0.2)"], ids=["exact", "approximate"])
def test_the_second_map_neither_plans_nor_proves_determinism(loads, monkeypatch, other):
    terms = f"0.6 * [A = true] * Bernoulli(B | p=0.9) + 0.4 * {other} * Bernoulli(B | p=0.3)"
    Path("m.pc").write_text(f"var A, B: bool\ncircuit c = {terms}")
    Path("gaps.csv").write_text("A,B\n" + "1,\n0,\n" * 4)
    first = run("map", "m.pc", "gaps.csv", "--approximate")
    loads.clear()
    monkeypatch.setattr(determinism, "check", pytest.fail)
    assert run("map", "m.pc", "gaps.csv", "--approximate") == first == "A,B\n" + "1,true\n0,false\n" * 4
    assert loads == []
