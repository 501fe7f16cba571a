"""Several runs or processes side by side: diffs, merges and spreads."""
