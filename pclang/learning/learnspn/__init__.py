"""LearnSPN.

`growth` splits columns by `independence` and rows by `clustering`. `assembly` makes a circuit of the result,
with leaves that are fitted to `statistics`. `tuning` chooses the settings.
"""
