"""The browser-task skill: the agent's loop, with tools that act on a web page."""
