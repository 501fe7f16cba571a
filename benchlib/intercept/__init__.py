"""Turns OpenCL calls into one stream of plain records."""
