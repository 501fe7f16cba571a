"""Frozen values: account paths, statistics, commands and the snapshot."""
