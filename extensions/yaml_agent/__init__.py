"""Agents declared in YAML, on the command line, HTTP, MCP and Telegram. See docs/yaml.md."""

COMMAND = "agent-smith-yaml"
