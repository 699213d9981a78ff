"""Recipe and session: the one API that the command line and the app both call."""
