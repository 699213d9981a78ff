"""A session: builds the parts that a recipe describes, and runs jobs on them."""
