"""Warnings about the claims on the `circuit` statement."""

from collections.abc import Iterator

from pclang import analysis
from pclang.diagnostics import Diagnostic, Fix
from pclang.frontend import Program
from pclang.lint.fixes import replacement
from pclang.lint.registry import finding, warning
from pclang.syntax import tree


@warning(
    "unclaimed-property",
    """
    ## What it does
    Finds a circuit that is deterministic or structured, and does not say so.

    ## Why is this bad?
    Only a claim is checked. Without one, an edit can lose the property, and with it exact `map`,
    and nobody learns of that until a query fails. The fix adds the claim.

    ## Example
    ```pc
    var Rain: bool
    circuit weather = 0.3 * [Rain = true] + 0.7 * [Rain = false]
    ```

    ## Use instead
    ```pc
    var Rain: bool
    deterministic structured circuit weather = 0.3 * [Rain = true] + 0.7 * [Rain = false]
    ```
    """,
    default=False,
)
def unclaimed_property(program: Program) -> Iterator[Diagnostic]:
    from pclang.analysis import determinism  # This rule is off by default, so few checks need the provers.

    if (circuit := program.circuit) is None:
        return
    root = next(statement for statement in program.module.statements if isinstance(statement, tree.Root))
    written = {claim.name for claim in root.claims}
    scopes = analysis.Scopes(circuit)
    held = []
    if "deterministic" not in written and determinism.check(circuit, scopes, first_only=True):
        held.append("deterministic")
    if "structured" not in written and analysis.structure.check(circuit, scopes):
        held.append("structured")
    if held:
        claims = " ".join(held)
        edit = replacement(program.source, root.start, root.start, f"{claims} ")
        yield finding(
            program.source.span(root.name),
            f"`{root.name.name}` is {' and '.join(held)}, but does not claim to be",
            fix=Fix(f"claim `{claims}`", (edit,), safe=True),
        )
