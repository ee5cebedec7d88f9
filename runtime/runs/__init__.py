"""A run from start to end, and what can be done with one that was saved."""
