"""The designers, which diagnose a weakness and write a component: a model, or a control."""
