"""The built-in tools, and the code that chooses the tools of a run."""
