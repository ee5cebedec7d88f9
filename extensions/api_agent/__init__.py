"""Ask any REST or GraphQL API a question, over MCP. The manual is docs/api.md."""
