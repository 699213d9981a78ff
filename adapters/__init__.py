"""One folder a benchmark. envlab finds them through the entry-point group `envlab.adapters`."""
