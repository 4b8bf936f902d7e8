"""From a circuit to native code.

`plan` turns a query on a circuit into steps. `kernel` packs the steps into tables, and emits the
function that runs them on a tile of rows. `gpu` runs those steps on a GPU, `params` has the code around a
kernel that takes `param`s, and `llvm` holds what knows nothing of circuits.
"""
