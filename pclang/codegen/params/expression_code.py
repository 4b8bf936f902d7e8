"""IR that works out a space's expressions from tables, checks their ranges, and takes the chain rule back."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pclang.circuit import operations
from pclang.circuit.arrays import starts_of
from pclang.circuit.evaluation import ExpressionStage
from pclang.circuit.families.slopes import leaf_of
from pclang.circuit.operations import Operation
from pclang.codegen.llvm.arrays import IRArray
from pclang.codegen.llvm.values import F64, Value
from pclang.codegen.params.body import ParamBody, word
from pclang.codegen.params.leaves import LeafForm

_TOTALS = (operations.TOTAL, operations.UNIT_TOTAL)


class _StageKind(NamedTuple):
    """What the code for a stage of the evaluation depends on."""

    operation: Operation
    arity: int | None
    """None for a total, which has any number of operands."""
    form: LeafForm | None
    """For a leaf's mass, or its log density."""
    cells: int = 0
    """How many operands come before that leaf's parameters: 2 bounds, or 1 cell."""


def _kind_of(body: ParamBody, stage: ExpressionStage) -> _StageKind:
    operation, _, operands = stage
    if operations.is_built_in(operation):
        return _StageKind(operation, None if operation in _TOTALS else len(operands), None)
    first, start = body.space.slices[-1].stop, body.space.start[:, 0]
    is_constant = (operands >= first) & (operands < first + len(body.space.evaluation.constants))
    family, domain, use = leaf_of(operation)
    cells = 2 if use == "log_mass" else 1
    table = np.where(is_constant, start[operands], np.nan)[cells:].T
    return _StageKind(operation, len(operands), LeafForm.of(family, domain, table), cells)


def run_stages(
    body: ParamBody, emit: Callable[[ParamBody, _StageKind, Value, Value, Value], None], backward: bool
) -> None:
    """`emit` gets each expression's kind and position, and the address and count of its operands'."""
    stages = body.space.evaluation.stages[:: -1 if backward else 1]
    if not stages:
        return
    own_kinds = [_kind_of(body, stage) for stage in stages]
    kinds = list(dict.fromkeys(own_kinds))
    operands, _ = body.table(np.concatenate([stage.operands.T.ravel() for stage in stages]))
    starts = starts_of([stage.operands.size for stage in stages]).tolist()
    records = [
        (kinds.index(kind), stage.results.start, start, *stage.operands.shape)
        for kind, stage, start in zip(own_kinds, stages, starts, strict=False)
    ]
    with body.each(np.array(records)) as (_, record):
        number, first, start, arity, count = (word(record, field) for field in range(5))

        def run(kind: _StageKind) -> None:
            with body.f.for_(count) as at:
                emit(body, kind, first + at, operands.plus((start + at * arity) * 8), arity)

        body.f.switch(number, [partial(run, kind) for kind in kinds])


def _operands(body: ParamBody, kind: _StageKind, positions: Value) -> list[Any]:
    return [body.get(body.values, word(positions, at)) for at in range(kind.arity or 0)]


def compute(body: ParamBody, kind: _StageKind, result: Value, positions: Value, arity: Value) -> None:
    operands = _operands(body, kind, positions)
    if kind.arity is None:
        total = body.f.variable(body.m.lanes(0.0))
        with body.f.for_(arity) as at:
            total.value += body.get(body.values, word(positions, at)).value
        body.set(body.values, result, total.value)
    elif kind.form:
        body.refuse_unless(kind.form.is_valid(operands[kind.cells :]))
        log = kind.form.log(operands[: kind.cells], operands[kind.cells :])
        body.set(body.values, result, np.exp(log) if kind.cells == 2 else log)
    else:
        body.set(body.values, result, kind.operation.compute(*operands))


def pass_back(
    slopes: Value, body: ParamBody, kind: _StageKind, result: Value, positions: Value, arity: Value
) -> None:
    above, operands = body.get(slopes, result), _operands(body, kind, positions)
    with body.f.when(above.value[0] != 0.0):  # Or else 0 times an infinite derivative would give NaN.
        if kind.arity is None:
            with body.f.for_(arity) as at:
                body.add(slopes, word(positions, at), above)
        elif kind.form:
            moving = np.array([[at] for at, known in enumerate(kind.form.known) if known is None])
            with body.each(moving) as (_, record):
                position = _number(body, word(record, 0))
                log, slope = kind.form.log_and_slope(operands[: kind.cells], operands[kind.cells :], position)
                slope = np.exp(log) * slope if kind.cells == 2 else slope
                body.add(slopes, word(positions, kind.cells + word(record, 0)), above * slope)
        else:
            for field, part in enumerate(kind.operation.slopes(body.get(body.values, result), *operands)):
                body.add(slopes, word(positions, field), above * part)


def _number(body: ParamBody, whole: Value) -> IRArray:
    return IRArray(body.m, whole.to(F64, signed=True))


def check_ranges(body: ParamBody) -> None:
    least, most = body.space.least, body.space.most
    # A value that may not change is worked out again here, and `exp` may round it another way.
    is_result = np.arange(len(least))[:, None] >= body.space.slices[-1].stop
    slack = np.where(is_result & (least == most) & np.isfinite(most), 1e-13 * abs(most), 0.0)
    with body.each(least - slack, most + slack) as (at, record):
        value = body.get(body.values, at)
        body.refuse_unless((value >= body.get(record, 0)) & (value <= body.get(record, 1)))
