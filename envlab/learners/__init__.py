"""The built-in learners. `learn.by` names them by their modules."""
