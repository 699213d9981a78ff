"""The Contracts of the stress conditions. They are read as text and run only in the sandbox."""
