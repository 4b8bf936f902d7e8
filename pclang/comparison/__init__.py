"""Comparing two circuits.

`overlap` works out their divergence, `equality` proves them equal, and `sampled` finds a row that shows
they are not. `changes` measures what moved, `verdict` puts all of that together, and `text` writes it out.
"""
