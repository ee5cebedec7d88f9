"""Chromium, and the proxy that keeps each task within its allowed hosts."""
