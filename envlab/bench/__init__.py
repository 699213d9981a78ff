"""Benchmarks of envlab itself. Each module has `run(data, say, **settings)`."""
