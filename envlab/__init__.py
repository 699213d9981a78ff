"""envlab: find what a local model is bad at, and wrap a benchmark so that it teaches that."""
