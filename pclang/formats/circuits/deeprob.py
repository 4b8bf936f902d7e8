"""deeprob-kit's `save_spn_json`: NetworkX's node-link JSON, with links from child to parent."""

from pclang import limits
from pclang.formats.circuits.json_objects import JsonObject
from pclang.formats.raw_graph import RawGraph
from pclang.formats.source import quoted

_LEAVES = "Bernoulli, BinaryCLT, Categorical, Gaussian, Isotonic and Uniform"


def read(graph: RawGraph, document: JsonObject) -> None:
    source = graph.source
    nodes: dict[int, JsonObject] = {}
    for node in document.items("nodes", JsonObject):
        if nodes.setdefault(node.get("id", int), node) is not node:
            raise source.error(f"node {node.get('id', int)} is defined twice", "duplicate-name")
    children = _children(document, nodes)
    numbers: dict[int, int] = {}
    for name in source.children_first(children, {name: node.place for name, node in nodes.items()}):
        node, below = nodes[name], [numbers[child] for child in children[name]]
        kind = node.get("class", str)
        if kind == "Sum":
            numbers[name] = graph.sum(below, node.numbers("weights"))
        elif kind == "Product":
            numbers[name] = graph.product(below)
        elif below:
            raise source.error("this leaf has children")
        else:
            numbers[name] = _leaf(graph, kind, _scope(node), node.get("params", JsonObject))
    source.place = nodes.get(0, document).place
    if 0 not in nodes:
        raise source.error("there is no root, which has the id 0", "undefined-name")
    graph.product([numbers[0]])


def _children(document: JsonObject, nodes: dict[int, JsonObject]) -> dict[int, list[int]]:
    links: dict[int, list[tuple[int, int]]] = {name: [] for name in nodes}
    for link in document.items("edges" if "edges" in document.fields else "links", JsonObject):
        child, parent = link.get("source", int), link.get("target", int)
        if child not in nodes or parent not in nodes:
            raise document.source.error("this link names a node that is not defined", "undefined-name")
        links[parent].append((link.get("idx", int), child))
    for name, pairs in links.items():
        pairs.sort()
        if [position for position, _ in pairs] != list(range(len(pairs))):
            document.source.place = nodes[name].place
            raise document.source.error("the `idx` of the links to this node must count from 0, each once")
    return {name: [child for _, child in pairs] for name, pairs in links.items()}


def _scope(leaf: JsonObject) -> list[int]:
    scope = leaf.items("scope", int)
    return [leaf.source.integer(str(variable), "a variable", 0, limits.VARIABLES - 1) for variable in scope]


def _leaf(graph: RawGraph, kind: str, scope: list[int], params: JsonObject) -> int:
    if kind == "BinaryCLT":
        return _chow_liu_tree(graph, scope, params)
    if len(scope) != 1:
        raise graph.source.error("a leaf's `scope` must list one variable", "type-error")
    variable = scope[0]
    if kind == "Bernoulli":
        return graph.bernoulli(variable, params.number("p"))
    if kind == "Categorical":
        cells = params.numbers("categories")
        if not all(cell.is_integer() and abs(cell) < 2**53 for cell in cells):
            raise graph.source.error("`categories` must be integers", "type-error")
        return graph.table(variable, params.numbers("probabilities"), [int(cell) for cell in cells])
    if kind == "Gaussian":
        return graph.leaf("Normal", variable, mean=params.number("mean"), sd=params.number("stddev"))
    if kind == "Uniform":
        start = params.number("start")
        return graph.leaf("Uniform", variable, low=start, high=start + params.number("width"))
    if kind == "Isotonic":
        return _isotonic(graph, variable, params.numbers("breaks"), params.numbers("densities"))
    help = f"the leaves that can be read are {_LEAVES}"
    raise graph.source.error(f"{quoted(kind)} is not a known kind of node", "undefined-name", help)


def _isotonic(graph: RawGraph, variable: int, breaks: list[float], heights: list[float]) -> int:
    """The heights add up to 1, and SciPy's `rv_histogram` scales them into a density."""
    graph.source.check_weights(heights)
    areas = [height * width for height, width in zip(heights, graph.bin_widths(breaks, heights), strict=True)]
    scale = sum(heights) / (sum(areas) or 1)
    return graph.bins(variable, breaks, [area * scale for area in areas], slack=5e-9 * len(heights))


def _chow_liu_tree(graph: RawGraph, scope: list[int], params: JsonObject) -> int:
    """For each variable and each value of its parent, a sum over the variable's own two values."""
    source = graph.source
    parents, tables = params.items("tree", int), params.items("params", list)
    fits = len(scope) == len(parents) == len(tables) and all(
        len(table) == 2 and all(isinstance(row, list) and len(row) == 2 for row in table) for table in tables
    )
    if not fits:
        raise source.error(
            "a BinaryCLT needs a parent and a 2 × 2 table for each variable", "invalid-parameter"
        )

    children: dict[int, list[int]] = {}
    for position, parent in enumerate(parents):
        children.setdefault(parent, []).append(position)
    order = list(children.get(-1, []))
    for position in order:
        order += children.get(position, [])
    if parents.count(-1) != 1 or len(order) != len(parents):
        raise source.error("`tree` must be a tree, with -1 as the parent of its root", "invalid-parameter")

    given: dict[int, list[int]] = {}
    for position in reversed(order):
        below = [given[child] for child in children.get(position, [])]
        terms = [
            graph.product([graph.indicator(scope[position], x), *(pair[x] for pair in below)]) for x in (0, 1)
        ]
        rows = [[params.as_number("params", log) for log in row] for row in tables[position]]
        given[position] = [graph.sum(terms, row, logs=True) for row in rows]
    return given[order[0]][0]
