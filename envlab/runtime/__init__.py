"""Where a benchmark runs: in this process, in a worker, or in a container."""
