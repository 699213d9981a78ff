"""The lab: a Textual app that sends commands to a session's owner and draws its answers."""
