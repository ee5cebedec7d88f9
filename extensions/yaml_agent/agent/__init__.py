"""One agent: how it is loaded, and how it answers a request."""
