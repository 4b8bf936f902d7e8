"""IR for the `MultivariateNormal` leaves that have a `param`. It gives what `joints` gives in NumPy.

The covariance C, bordered by the row's offsets x from the mean, is *swept* on each observed variable in turn:

    C   x          -inverse(C)      inverse(C) x
    x'  0    →     x' inverse(C)    -x' inverse(C) x

The pivots on the way are conditional variances, and multiply to the determinant.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

from pclang.circuit.families.multivariate import LEAST_EIGENVALUE, SYMMETRY_TOLERANCE
from pclang.circuit.families.parameters import LOCATION
from pclang.circuit.families.special.elementary import LOG_SQRT_2PI
from pclang.codegen.llvm.values import F64, Value
from pclang.codegen.params.body import ParamBody, word
from pclang.codegen.params.joints import BoundJoint

MOST_VARIABLES = 64  # The matrix is on the stack.


class _SweptJoint:
    """One leaf. Its record is `[positions, written numbers, inputs, columns, scales]`."""

    def __init__(self, body: ParamBody, record: Value, size: int) -> None:
        self._body, self.size, self._positions = body, size, record
        self._written = record.plus(8 * size * (size + 1))
        self.inputs, self._columns, self.scales = (
            self._written.plus(8 * size * (size + at)) for at in (1, 2, 3)
        )
        self._matrix = body.f.allocate(ir.ArrayType(F64, (size + 1) ** 2))

    def position(self, line: Value | int, at: Value) -> Value:
        return word(self._positions, at + line * self.size)

    def number(self, line: Value | int, at: Value) -> Any:
        """Line 0 is the mean, and the others are the covariance."""
        return self._body.parameter(self.position(line, at), self._written.plus((at + line * self.size) * 8))

    def cell(self, row: Value, at: Value) -> Any:
        return self._body.get(row, word(self._columns, at))

    def __getitem__(self, place: tuple[Any, Any]) -> Any:
        return self._body.get(self._matrix, place[0] * (self.size + 1) + place[1])

    def __setitem__(self, place: tuple[Any, Any], number: Any) -> None:
        self._body.set(self._matrix, place[0] * (self.size + 1) + place[1], number)

    @contextmanager
    def sweep(self, row: Value | None) -> Iterator[tuple[Value, Any]]:
        """A loop over the observed variables and their pivots. With no row, it takes all."""
        f, size = self._body.f, self.size
        self[size, size] = 0.0
        with f.for_(size) as i:
            self[i, size] = self[size, i] = 0.0 if row is None else self.cell(row, i) - self.number(0, i)
            with f.for_(size) as j:
                self[i, j] = (self.number(i + 1, j) + self.number(j + 1, i)) / 2
        with f.for_(size) as k, f.when(_is_seen(self[k, size] if row is None else self.cell(row, k))):
            yield k, (pivot := self[k, k])
            with f.for_(size + 1) as i, f.when(i != k):
                ratio = self[i, k] / pivot
                with f.for_(size + 1) as j:
                    self[i, j] -= ratio * self[k, j]
                self[i, k] = ratio
            with f.for_(size + 1) as j:
                self[k, j] = self[j, k]
            self[k, k] = -1 / pivot


def _is_seen(cell: Any) -> Value:
    return ~Value.is_nan(cell.value[0])


@contextmanager
def _each(body: ParamBody, joints: Sequence[BoundJoint]) -> Iterator[_SweptJoint]:
    """A loop over leaves of one size."""
    fields = [
        (
            each.positions.ravel(),
            each.written.ravel(),
            body.layout.inputs_of(each.nodes),
            each.variables.astype(np.int64),
            body.layout.scales[each.variables],
        )
        for each in joints
    ]
    with body.each(*map(np.array, zip(*fields, strict=True))) as (_, record):
        yield _SweptJoint(body, record, len(joints[0].nodes))


def _by_size(body: ParamBody) -> list[list[BoundJoint]]:
    joints = body.space.joints
    return [
        [each for each in joints if len(each.nodes) == size]
        for size in sorted({len(each.nodes) for each in joints})
    ]


def check_joints(body: ParamBody) -> None:
    for joints in _by_size(body):
        with _each(body, joints) as joint, joint.sweep(None) as (k, pivot):
            variance = joint.number(k + 1, k)
            body.refuse_unless((pivot >= LEAST_EIGENVALUE * variance) & LOCATION.holds(joint.number(0, k)))
            with body.f.for_(k) as j:
                allowed = SYMMETRY_TOLERANCE * np.sqrt(variance) * np.sqrt(joint.number(j + 1, j))
                body.refuse_unless(abs(joint.number(k + 1, j) - joint.number(j + 1, k)) <= allowed)


def write_joints(body: ParamBody, row: Value, inputs: Value) -> None:
    """The first coordinate gets the whole leaf's value."""
    for joints in _by_size(body):
        with _each(body, joints) as joint:
            with body.f.for_(joint.size) as at:
                body.set(inputs, word(joint.inputs, at), 0.0)
            first = word(joint.inputs, 0)
            with joint.sweep(row) as (k, pivot):
                body.add(inputs, first, -0.5 * np.log(pivot) - LOG_SQRT_2PI - body.get(joint.scales, k))
            log = body.get(inputs, first) + joint[joint.size, joint.size] / 2
            body.set(inputs, first, np.where(np.isnan(log), -np.inf, log))


def differentiate_joints(body: ParamBody, slopes: Value, row: Value, out: Value) -> None:
    f = body.f

    def add(position: Value, slope: Any) -> None:
        with f.when(position >= 0):
            body.add(slopes, position, slope)

    for joints in _by_size(body):
        with _each(body, joints) as joint:
            share = body.get(out, word(joint.inputs, 0) + (1 + len(body.layout.graph.input_leaves)))
            with joint.sweep(row):
                pass
            with f.when(share.value[0] > 0.0), f.for_(joint.size) as i, f.when(_is_seen(joint.cell(row, i))):
                add(joint.position(0, i), share * joint[i, joint.size])
                with f.for_(joint.size) as j, f.when(_is_seen(joint.cell(row, j))):
                    add(
                        joint.position(i + 1, j),
                        share * (joint[i, joint.size] * joint[j, joint.size] + joint[i, j]) / 2,
                    )
