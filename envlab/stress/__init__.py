"""Stress: conditions that real agents meet, and the search for those that break a policy."""
