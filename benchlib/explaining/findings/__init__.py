"""One file for each kind of finding.

A fault's file has `find(case)`, which yields findings. Any other has `suspect(case)`, which yields
suspects, and of which the costliest is kept.
"""
