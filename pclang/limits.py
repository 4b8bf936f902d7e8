"""Every limit on input, in one place. docs/limits.md explains them to users."""

VARIABLES = 1_000_000
STATES = 1_000_000
NODES = 20_000_000
EDGES = 50_000_000
COMPILED_EDGES = 75_000_000  # Where the knowledge compiler gives up, unless it is given another limit.
JOINT_VARIABLES = 1_000  # In one `MultivariateNormal`. A row with gaps costs the cube of this.
RANDOM_VALUES = 2_000_000  # Combinations of values that one operator on random values is worked out for.
RANDOM_CASES = 20_000_000  # Cells of that operator's table.
IMPORT_DEPTH = 50
FILE_SIZE = 256 * 2**20
NESTING = 200
NESTED_QUERIES = 3
DIGITS = 1_000
DIAGNOSTICS = 1_000
RECURSION = 250_000
STEPS = 50_000_000
STEPS_PER_INPUT = 20
ITEMS = 20_000_000  # In one list, range, string or loaded array.
DETERMINISM_STEPS = 2_000_000  # What each stage of the search for a proof may spend, and more for each edge.
DETERMINISM_STEPS_PER_EDGE = 10
IMPORT_EDGES = 10_000_000  # What compiling a network, unrolling an HMM, smoothing or unsharing may make.
PAIRING_STEPS = 50_000_000  # For walking two circuits together, as `multiply` and `kl` do.
CROSSING_STEPS = 1_000_000  # Of those, the steps at which the two divide their variables differently.
EQUALITY_STEPS = 2_000_000  # For multiplying two circuits out, to prove them equal.
TABLE_LINE_CHARACTERS = 100_000_000
TABLE_COLUMNS = 200_000
TABLE_HEADER_LINE = 1_000_000

# Numbers in a table that a query works out ahead, such as every leaf of a variable at every state.
TABLE_ENTRIES = 100_000_000
MODE_CANDIDATES = 200_000  # Values that `impute` compares for a `code` whose leaves are wide and overlap.
SEARCH_EDGES = 2_000_000_000  # Edges × cases that `map` or `top` may try for one row,
SEARCH_CASES = 4_096  # or this many cases, if that is more.
SEARCH_CELLS = 2**24  # In the cases that are open at once.
DRAWN_EDGES = 3_000  # Graphviz takes minutes to lay out more, and nobody could read them.
LEARNED_COLUMNS = 20_000  # Every pair of columns may have to be tested for dependence.
LEARNED_STATES = 65_000  # In one column: the learners keep a cell in two bytes.
TREE_PIECES = 12_000  # States and ranges in all columns, when a Chow-Liu tree counts every pair of them.
NUMBERS_IN_TEXT = 100_000  # Past this, `save` moves the nodes to an .npz.
