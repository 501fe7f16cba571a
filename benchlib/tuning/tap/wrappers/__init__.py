"""What native/tap.c does, where there is no layer: it shows pyopencl's builds and launches."""
