"""The policy and the episode loop."""
