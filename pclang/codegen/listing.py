"""A circuit, a plan and a kernel's program as text, for people who want to see what the compiler makes."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import fields
from itertools import pairwise
from typing import Any

import numpy as np

from pclang.circuit import LEAF, SUM, Graph
from pclang.circuit.families import FAMILIES
from pclang.codegen.kernel.assembler import Assembler
from pclang.codegen.kernel.layout import CHECKPOINT, FIRST_INSTRUCTION, STOP
from pclang.codegen.kernel.programs import assemble, tiers
from pclang.codegen.kernel.semirings import Semiring
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.plan import steps
from pclang.codegen.plan.queries import Plan


def circuit_lines(circuit: Graph) -> Iterator[str]:
    """Node 3 is `%3`."""
    for variable in circuit.variables:
        yield f"var {variable.name}: {variable.domain}"
    for node, kind in enumerate(circuit.kinds.tolist()):
        children, weights = (array[circuit.edges(node)] for array in (circuit.children, circuit.weights))
        if kind == LEAF:
            family, variable = FAMILIES[circuit.leaf_families[node]], circuit.leaf_variables[node]
            arguments = family.unpack(circuit.parameters_of(node).tolist()).items()
            listed = ", ".join(f"{name}={_text(value)}" for name, value in arguments)
            yield f"%{node} = {family.name}({circuit.variables[variable].name} | {listed})"
        elif kind == SUM:
            terms = (f"{_text(weight)} * %{child}" for weight, child in zip(weights, children, strict=True))
            yield f"%{node} = {' + '.join(terms)}"
        else:
            yield f"%{node} = {' * '.join(f'%{child}' for child in children)}"


def plan_lines(plan: Plan) -> Iterator[str]:
    """The plan's node 3 is `n3`. Its leaves keep their names in the circuit."""

    def term_text(weight: int, nodes: tuple[int, ...], tables: tuple[int, ...] = ()) -> str:
        factors = [_text(plan.weights[weight])] * (weight != steps.ONE) + [f"n{node}" for node in nodes]
        return " * ".join(factors + [f"table(%{leaf})" for leaf in tables]) or "1"

    for step in plan.steps:
        if isinstance(step, steps.Sum):
            text = " + ".join(term_text(*term) for term in step.terms) or "0"
        elif isinstance(step, steps.Densities):
            text = f"exp({' + '.join(f'log(%{leaf})' for leaf in step.leaves)})"
        else:
            details = {
                field.name: getattr(step, field.name)
                for field in fields(step)
                if field.name not in ("source", "sources", "target", "targets")
            }
            if "weights" in details:
                details["weights"] = plan.weights[details["weights"]]
            operands = [f"n{node}" for node in step.reads()]
            operands += [f"{name}={_text(value)}" for name, value in details.items() if value is not None]
            text = f"{type(step).__name__}({', '.join(operands)})"
        yield f"{', '.join(f'n{node}' for node in step.writes())} = {text}" if step.writes() else text


class _Recorder(Assembler):
    """Notes where instructions and doubles start in the code, which the program itself does not say."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.instructions: list[int] = []
        self.doubles: set[int] = set()

    def start(self, emit: Callable[..., None], *arguments: Any) -> None:
        self.instructions.append(len(self.code))
        super().start(emit, *arguments)

    def checkpoint(self) -> None:
        self.instructions.append(len(self.code))
        super().checkpoint()

    def numbers(self, *numbers: float) -> None:
        self.doubles.update(range(len(self.code), len(self.code) + 2 * len(numbers), 2))
        super().numbers(*numbers)

    def operands(self, start: int, stop: int) -> Iterator[str]:
        for at in range(start, stop):
            if at in self.doubles:
                yield repr(struct.unpack("d", self.code[at : at + 2].tobytes())[0])
            elif at - 1 not in self.doubles:
                yield str(self.code[at])


def program_lines(plan: Plan, widest: Tile) -> Iterator[str]:
    """The first tier's program: an instruction and its operands on each line."""
    made: list[_Recorder] = []

    def recorder(*arguments: Any) -> Assembler:
        made.append(_Recorder(*arguments))
        return made[0]

    program = assemble(plan, tiers(plan)[0], widest, make_assembler=recorder)
    (assembler,), signature = made, program.signature
    yield "tiers: " + ", ".join("Complete" if tier.complete else _text(tier.semiring) for tier in tiers(plan))
    yield (
        f"first tier: {signature.tile.rows} rows at once, {len(program.image):,} bytes of program, "
        f"{program.scratch_size:,} of scratch"
    )
    yield "slots: " + ", ".join(f"n{node} at {offset}" for node, offset in sorted(assembler.slots.items()))
    names = {STOP: "stop", CHECKPOINT: "checkpoint"}
    for opcode, (emit, arguments) in enumerate(signature.instructions, FIRST_INSTRUCTION):
        names[opcode] = emit.__name__.partition("emit_")[2] + (_text(arguments) if arguments else "")
    for start, stop in pairwise([*assembler.instructions, len(assembler.code) - 1, len(assembler.code)]):
        yield " ".join([names[assembler.code[start]], *assembler.operands(start + 1, stop)])


def _text(value: Any) -> str:
    """Without the addresses and the last digits that would differ from run to run."""
    if isinstance(value, np.ndarray | np.generic):
        return _text(value.tolist())
    if hasattr(value, "_asdict"):
        named = (name if part is True else _text(part) for name, part in value._asdict().items() if part)
        return " ".join(named)
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    if callable(value):
        return str(value.__name__).lstrip("_")
    return type(value).__name__ if isinstance(value, Semiring) else str(value)
