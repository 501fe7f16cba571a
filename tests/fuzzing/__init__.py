"""A differential fuzzer: following a piece of advice must never change a program's results.

`generator` makes a program of `steps` from `patterns` and `noise`. `trial` runs it on the `device`
under benchlib, has `edits` follow each sentence, and runs it again. `simulation` finds the races
that a lucky run would hide. For a long run: `python -m tests.fuzzing FIRST_SEED COUNT`.
"""
