"""The process that runs trials, and may crash or hang."""
