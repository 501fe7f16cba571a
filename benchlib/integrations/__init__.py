"""benchlib inside other tools: pytest, IPython, MPI and worker processes."""
