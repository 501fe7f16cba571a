"""The mutable state of a recording: stacks, blocks, decorators and the `Benchmark`."""
