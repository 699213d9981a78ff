"""Records as text and tables, the same on the command line, in the lab and in the report."""
