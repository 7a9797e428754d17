"""Speed and memory, each stage beside its peer. Run as `python -m benchmarks.NAME`."""
