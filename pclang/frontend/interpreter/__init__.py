"""Compiling expressions to instructions, and the stack machine that runs them.

`statements` makes `definitions`, whose code comes from `compiler`. That builds on `call_compiler` for names
and calls, and on `flow` for conditions and loops. `machine` runs the `instructions`, with the help of `calls`
and `jumps`.
"""
