"""EnvRigger: observe, diagnose, write, validate, and a person's review."""
