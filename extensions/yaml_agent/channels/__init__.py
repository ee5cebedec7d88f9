"""HTTP, MCP and Telegram. Each channel turns a message into one call of `Service.ask`."""
