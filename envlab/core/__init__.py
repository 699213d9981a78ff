"""The environment interface and its records. Standard library only, so it runs in any image."""
