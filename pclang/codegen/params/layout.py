"""Which of a circuit's expressions and leaves is which input of its plans."""

from functools import cached_property
from typing import Any

import numpy as np

from pclang.circuit import Graph
from pclang.circuit.arrays import Floats, Ints
from pclang.circuit.families import point_masses
from pclang.codegen.params.space import ParamSpace
from pclang.codegen.plan.inputs import with_inputs
from pclang.codegen.plan.leaves import LeafPlan


class InputLayout:
    """Making one adds to the circuit's table of expressions, so no other thread may be reading that."""

    def __init__(self, circuit: Graph) -> None:
        self.graph, self.mass = with_inputs(circuit)
        self.space = space = ParamSpace(circuit, self.graph.weight_expressions)
        self.weights = space.evaluation.position(self.graph.weight_expressions)
        """For each of the first inputs, its position among the space's values."""
        self.mass_weights = space.evaluation.position(self.mass.weight_expressions)
        self.is_unnormalized = space.graph is not circuit
        self.log_offset = space.graph.log_mass + self.graph.log_divisor
        """What the log of the mass graph's root lacks."""
        self.point_masses = point_masses(self.graph)
        self.formula_columns = set(self.graph.leaf_variables[self.graph.input_leaves].tolist())
        """The columns that have a leaf which is an input."""
        formulas: list[Any] = [*space.leaves, *space.joints]
        self._leaves = np.sort(np.concatenate([np.zeros(0, np.int64), *(bound.nodes for bound in formulas)]))

    def inputs_of(self, leaves: Ints) -> Ints:
        """The input of each of these leaves of the space's graph. `with_inputs` keeps their order."""
        return len(self.weights) + self._leaves.searchsorted(leaves)

    @cached_property
    def scales(self) -> Floats:
        """For each variable, what comes off its leaves' log densities to put them on the plans' scale."""
        return LeafPlan(self.graph, "summed").scales
