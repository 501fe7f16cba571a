"""Bills a captured launch to the lines of its kernel, and finds out why it is slow."""
