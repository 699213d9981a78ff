"""The process that owns a session, the typed messages that it answers, and its client."""
