"""The source of records that wraps pyopencl's functions."""
