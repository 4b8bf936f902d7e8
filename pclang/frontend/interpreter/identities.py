"""Keys that are quick to hash, and equal for equal values. Each list is looked into only once."""

from collections.abc import Hashable
from typing import Any

from pclang import limits
from pclang.circuit import Domain
from pclang.diagnostics import Mistake
from pclang.frontend.semantics.values import SCALAR, LooseSet, Node, Var, members


class Identities:
    """Gives equal keys if `==` holds for them: 2 is 2.0, and a set's or a map's order does not count."""

    def __init__(self) -> None:
        self._by_contents: dict[Hashable, object] = {}
        self._by_address: dict[int, tuple[Any, object]] = {}  # Holding the value keeps its address its own.

    def key(self, value: Any, depth: int = 0) -> Hashable:
        if isinstance(value, Node):
            return value.number, value.weight
        if not isinstance(value, tuple | dict | Domain | LooseSet):
            return value  # type: ignore[no-any-return]
        if id(value) not in self._by_address:
            if depth > limits.NESTING:
                raise Mistake("limit-exceeded", f"lists are nested more than {limits.NESTING} deep")
            key = self._by_contents.setdefault(self._contents(value, depth + 1), object())
            self._by_address[id(value)] = value, key
        return self._by_address[id(value)][1]

    def _contents(self, value: Any, depth: int) -> Hashable:
        if isinstance(value, dict):
            return dict, frozenset([(name, self.key(item, depth)) for name, item in value.items()])
        if isinstance(value, Domain) and (not value.is_finite or isinstance(value.states, range)):
            return value
        if not isinstance(value, tuple):
            return frozenset(members(value))
        if set(map(type, value)).issubset((*SCALAR, Var)):
            return value
        return tuple([self.key(item, depth) for item in value])


class ArgumentIdentities(Identities):
    """Equal keys only if one value can replace the other: 2.0 is no index, and a loop sees a map's order."""

    def key(self, value: Any, depth: int = 0) -> Hashable:
        return (float, value) if type(value) is float else super().key(value, depth)

    def _contents(self, value: Any, depth: int) -> Hashable:
        if isinstance(value, Domain):
            return value
        items = (*value, *value.values()) if isinstance(value, dict) else members(value)
        container: type = type(value)
        if (kinds := set(map(type, items))) == {float} or kinds.issubset((bool, int, str, Var)):
            return container, float in kinds, items
        return container, tuple([self.key(item, depth) for item in items])
