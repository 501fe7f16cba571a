"""One file for each kind of advice. `rule.py` says what a file holds, and the ranking finds it."""
