"""The built-in tools, and what turns a user's own into the core's Tool."""
