"""The tools that an agent.yaml can name: the built-in ones, and the registered ones."""
