"""MCP servers: their settings, the connections to them, and their tools as functions or as a module."""
