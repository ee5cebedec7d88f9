"""Chromium, and the fence around each task's context."""
