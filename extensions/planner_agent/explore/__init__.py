"""Writes a Markdown report on a folder. Code computes every figure, and the model writes only the summary."""
