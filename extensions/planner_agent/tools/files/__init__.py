"""The built-in tools that read, edit, list and search files."""
