"""Pure functions over a snapshot."""
