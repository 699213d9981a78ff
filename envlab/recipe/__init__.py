"""A recipe: the TOML file, the tasks that it selects, and what it needs from the machine."""
