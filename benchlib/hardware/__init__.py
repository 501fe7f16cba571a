"""Tries out and measures the devices of this machine, in processes that may crash or hang."""
