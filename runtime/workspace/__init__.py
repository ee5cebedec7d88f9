"""The working directory: paths that stay in it, its text files, and the scripts that run in it."""
