"""Chromium, and the proxy around each task's context."""
