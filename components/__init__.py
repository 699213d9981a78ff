"""Ready Contracts. These files are read as text and run only in the sandbox."""
