"""From a plan to the programs that answer it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pclang.codegen.kernel.assembler import Assembler, KernelProgram, SharedImage
from pclang.codegen.kernel.extended_exponent import EXTENDED_FROM_PLAIN, EXTENDED_MAX_SUM, EXTENDED_SCALED
from pclang.codegen.kernel.folding import Folding
from pclang.codegen.kernel.instructions.bundles import BundleAssembler
from pclang.codegen.kernel.instructions.byte_columns import emit_bytes
from pclang.codegen.kernel.instructions.columns import ColumnLayout
from pclang.codegen.kernel.instructions.compact import SumRun, assemble_run, in_runs
from pclang.codegen.kernel.instructions.densities import DensityAssembler
from pclang.codegen.kernel.instructions.joint_normals import JointNormalAssembler
from pclang.codegen.kernel.instructions.matrices import LARGE_TABLE, MatrixAssembler
from pclang.codegen.kernel.instructions.pairs import PairAssembler
from pclang.codegen.kernel.instructions.results import assemble_result, assemble_underflow_watch
from pclang.codegen.kernel.instructions.row_columns import assemble_neighbours
from pclang.codegen.kernel.instructions.single_chains import Float32Chain, assemble_chain, link_layers
from pclang.codegen.kernel.instructions.small_steps import SmallStep, assemble_small_step
from pclang.codegen.kernel.instructions.sums import SumAssembler
from pclang.codegen.kernel.instructions.sweeps import SweepAssembler
from pclang.codegen.kernel.instructions.tallies import assemble_tally, assemble_weighting
from pclang.codegen.kernel.layout import STREAMS, Signature
from pclang.codegen.kernel.outputs import emit_outputs
from pclang.codegen.kernel.semirings import (
    LINEAR,
    MAX_SUM,
    RANKED_MAX_SUM,
    SCALED,
    SCALED_FROM_PLAIN,
    Semiring,
)
from pclang.codegen.kernel.tiles import ONE_ROW, SMALL_CHIP, Tile
from pclang.codegen.plan import steps
from pclang.codegen.plan.bundles import Bundle, bundled, slots_in_order
from pclang.codegen.plan.inputs import InputGraph
from pclang.codegen.plan.passes import assign_slots
from pclang.codegen.plan.queries import Plan
from pclang.codegen.plan.trees import SumTree

# Past this many bytes, a narrower tile is better than one that leaves the cache, down to two groups.
_SCRATCH_GOAL, _SCRATCH_LIMIT = 12 * 2**20, 2**27
_TABLE_BYTES_PER_LEAF = 64


class Tier(NamedTuple):
    """One way to run a plan. Each tier gets the rows that the one before gave up.

    The last gives up only rows with a cell outside its domain, or with impossible evidence.
    """

    semiring: Semiring
    complete: bool = False
    """Gives up rows with missing cells, and so fits more leaves in a table. A call with one row skips it."""


def tiers(plan: Plan) -> list[Tier]:
    if plan.effort == "maximum":
        return [Tier(RANKED_MAX_SUM if plan.leaves.is_mass.any() else MAX_SUM), Tier(EXTENDED_MAX_SUM)]
    if plan.effort == "extended":
        return [Tier(EXTENDED_SCALED)]
    safe = [Tier(SCALED)] + [Tier(EXTENDED_SCALED)] * plan.divides
    if plan.effort == "safe" or (
        isinstance(plan.leaves.circuit, InputGraph) and plan.leaves.circuit.may_overflow
    ):
        return safe
    if not plan.has_input:
        return [Tier(LINEAR)]
    # A query that reads the cells again is there to fill in missing ones.
    may_be_complete = not plan.cells
    return [Tier(LINEAR, complete=True)] * may_be_complete + [Tier(LINEAR), *safe]


def assemble(
    plan: Plan,
    tier: Tier,
    widest: Tile,
    allows_float32: bool = False,
    make_assembler: Callable[..., Assembler] = Assembler,
    shared: SharedImage | None = None,
) -> KernelProgram:
    if plan.unbounded and (tier.semiring is not LINEAR or widest == SMALL_CHIP):
        plan = plan.unbounded()
    if shared is not None and (tier.semiring.is_extended or _favours_size(plan, widest)):
        tier = _on_plain_constants(plan, tier)
    folding = None
    if widest.rows > 1 and tier.semiring is LINEAR and not plan.divides:  # A backward pass reads every node.
        folding = Folding(plan.leaves, widest.index_bits, tier.complete)
        plan = replace(plan, steps=folding.fold_sums(plan.steps))
        plan = replace(plan, steps=link_layers(plan, widest, folding)) if allows_float32 else plan
    is_one_row = widest == ONE_ROW and tier.semiring is LINEAR
    plan = bundled(plan) if is_one_row else plan
    is_bundled = is_one_row and any(isinstance(step, Bundle) for step in plan.steps)
    slots, slot_count = (slots_in_order if is_bundled else assign_slots)(plan.steps)
    components = len(tier.semiring.zero)
    tile = widest if components == 1 else widest.halved()
    if tier.semiring.is_extended and tile.rows > 1:
        tile = ONE_ROW
    slot_lines = slot_count + sum(
        step.terms.size for step in plan.steps if isinstance(step, steps.Sweep | steps.SweepBack)
    )
    lines = slot_lines * components + int(plan.leaves.columns.max())
    # Each tile reads all the tables, so a narrower one is no help while those are the larger.
    tables = _TABLE_BYTES_PER_LEAF * components * int(plan.leaves.is_leaf.sum())
    while tile.groups > 1 and lines * tile.line > max(
        tables, _SCRATCH_GOAL if tile.groups > 2 else _SCRATCH_LIMIT
    ):
        tile = tile.halved()

    assembler = make_assembler(plan, tier.semiring, tile, slots, slot_count, shared)
    writer = StepAssembler(assembler, tier, allows_float32, folding)
    assemble_underflow_watch(assembler)
    if plan.has_input:
        columns = writer.columns
        columns.assemble(
            assemble_neighbours(assembler, columns) if is_one_row else range(len(columns.domains))
        )
    pairs = PairAssembler(assembler)
    for step in in_runs(plan.steps) if tile == SMALL_CHIP else plan.steps:
        if isinstance(step, steps.Sum | steps.Matrix) and pairs.takes(step):
            pairs.assemble(step)
        else:
            writer.assemble(step)
    return writer.finish()


def in_brief(signature: Signature) -> Signature:
    """A kernel for the same program, with the same answers, that is slower but quicker to compile."""
    instructions = [
        (emit, (*arguments, True) if emit in (emit_bytes, emit_outputs) else arguments)
        for emit, arguments in signature.instructions
    ]
    return replace(signature, instructions=tuple(instructions), is_brief=True)


def _favours_size(plan: Plan, widest: Tile) -> bool:
    """On a small chip, or where a tier that takes its rows one by one would store large tables again."""
    tabled = int(((plan.leaves.formula_of < 0) & (plan.leaves.columns >= 0)).sum())
    return widest == SMALL_CHIP or (widest == ONE_ROW and len(plan.leaves.tables) > LARGE_TABLE * tabled)


def _on_plain_constants(plan: Plan, tier: Tier) -> Tier:
    """The same tier on the constants of plain doubles, if none underflows. That is slower, but smaller."""
    plain: dict[Semiring, Semiring] = {SCALED: SCALED_FROM_PLAIN, EXTENDED_SCALED: EXTENDED_FROM_PLAIN}
    return Tier(plain[tier.semiring]) if tier.semiring in plain and plan.leaves.tables_fit_doubles else tier


class StepAssembler:
    """Hands each step to the instructions that run it, on a CPU or in a GPU's thread.

    The larger instructions that `log_prob` never uses are imported when a step needs them.
    """

    def __init__(
        self, assembler: Assembler, tier: Tier, allows_float32: bool, folding: Folding | None = None
    ) -> None:
        self._assembler = assembler
        self.columns = columns = ColumnLayout(assembler, tier.complete)
        self._matrices = MatrixAssembler(assembler, allows_float32 and tier.semiring in (LINEAR, SCALED))
        folding = folding or Folding(assembler.leaves, assembler.tile.index_bits, tier.complete)
        self._sums = SumAssembler(assembler, columns, self._matrices, folding)
        self._sweeps = SweepAssembler(assembler)
        self._joints = JointNormalAssembler(assembler, columns)
        self._densities = DensityAssembler(assembler, columns, self._joints)
        self._bundles: BundleAssembler | None = None

    def assemble(self, step: steps.Step) -> None:
        assembler = self._assembler
        match step:
            case steps.Sum():
                self._sums.assemble(step)
            case SumTree():
                self._sums.assemble_tree(step)
            case steps.Densities():
                self._densities.assemble(step)
            case steps.Matrix():
                self._matrices.assemble(step)
            case Float32Chain():
                assemble_chain(assembler, self.columns, self._matrices, step)
            case SumRun():
                assemble_run(assembler, self.columns, step)
            case Bundle():
                self._bundles = self._bundles or BundleAssembler(assembler, self.columns)
                self._bundles.assemble(step)
            case steps.Sweep():
                self._sweeps.assemble(step)
            case steps.SweepBack():
                self._sweeps.assemble_back(step)
            case steps.ConditionalMoments():
                self._joints.assemble_moments(step)
            case steps.WriteCdf():
                from pclang.codegen.kernel.instructions.quantiles import assemble_distribution

                assemble_distribution(assembler, self.columns, step)
            case steps.Tally():
                assemble_tally(assembler, step)
            case steps.WeightedReciprocal():
                assemble_weighting(assembler, step)
            case steps.Descend():
                from pclang.codegen.kernel.instructions.completion import assemble_completion

                assemble_completion(assembler, self.columns, self._joints, step)
            case _ if isinstance(step, SmallStep):
                assemble_small_step(assembler, step)
            case _:
                assemble_result(assembler, self.columns, step)

    def start_task(self) -> list[int]:
        """Begin code that may run at the same time as the code before it.

        Return how many bytes each of the `STREAMS` holds so far.
        """
        assembler = self._assembler
        self._matrices.forget_buffer()
        self._joints.forget_buffer()
        sizes = {
            "tables": self._sums.table_bytes,
            "weights": assembler.semiring.constant_size * len(assembler.weights),
            "code": 4 * len(assembler.code),
        }
        return [sizes[name] for name in STREAMS]

    def finish(self) -> KernelProgram:
        if self._bundles:
            self._bundles.finish()
        return self._assembler.finish(self._sums.tables())
