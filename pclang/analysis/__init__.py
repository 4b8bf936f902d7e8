"""The static passes. Each `check(circuit, scopes=None)` returns a `Verdict`; none prints or raises.

Give several passes one `Scopes(circuit, poisoned)` to share its work.
`determinism` is slow to import and few circuits claim it, so its users import it themselves.
"""

from pclang.analysis import decomposability, scope, smoothness, structure
from pclang.analysis.scope import Scopes
from pclang.analysis.verdict import Fault, Verdict, list_names, name_variables
from pclang.analysis.verification import find_faults, verify

__all__ = [
    "Fault",
    "Scopes",
    "Verdict",
    "decomposability",
    "find_faults",
    "list_names",
    "name_variables",
    "scope",
    "smoothness",
    "structure",
    "verify",
]
