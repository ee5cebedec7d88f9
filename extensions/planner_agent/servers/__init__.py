"""Connects to MCP servers, and offers their tools to the model as functions or as a Python module."""
