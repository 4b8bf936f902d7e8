"""Draws, random values and events, from the evaluator's operators to the knowledge compiler's input.

An operator that meets a variable where it wants a constant is *lifted* (`lifting`, with `arithmetic`,
`comparisons` and `logic`): it runs once for each combination of values, and its results make a table
(`tables`) over *atoms*, which are random variables with finitely many states. A real is cut into finitely
many pieces by the tests on it (`reals`, `solving`). A `~` turns a table of `distributions` into a new atom or
into leaves (`draws`). `lowering` hands the atoms that are needed to `pclang.knowledge`.

A mistake that only some values lead to stays in its table as a `Failure`, which an `if` may yet discard.
`failures` reports those that reach a variable with any probability.
"""
