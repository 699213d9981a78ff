"""What the web benchmarks share: Chromium, its accessibility tree and the action strings."""
