"""Captures a launch of a kernel, replays it in another process, and searches for a faster one."""
