"""A browser worker that other agents call over A2A. See docs/browser.md."""
