"""One file for each kind of edit. Its docstring says when it is valid.

`edits(original)` yields those that are. Equal results are a check of that, and never the reason.
"""
