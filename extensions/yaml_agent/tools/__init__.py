"""The tools that an agent.yaml can name: the built-in ones, and those that agents register."""
