"""The browser-task skill: the loop, with a page for its world."""
