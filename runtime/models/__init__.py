"""The kinds of model that the loop can ask, and how their replies and errors are read. Start at base.py."""
