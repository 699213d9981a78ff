"""The lab: a Textual app that sends messages to a session's owner and draws its answers."""
