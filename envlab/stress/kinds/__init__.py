"""The kinds of condition, in files by what they change."""
