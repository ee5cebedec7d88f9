"""The ways in which a user adds a tool: a function, a LangChain tool, or a spec with a handler class."""
