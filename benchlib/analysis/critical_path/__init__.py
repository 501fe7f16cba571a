"""A run as a graph, what bounds it, and replays of it with a change."""
