"""Everything that touches pyopencl: hooks, pending events and stamps."""
