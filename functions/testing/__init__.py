"""Runs tests, and learns from the test runner itself what happened. You can skip this on a first reading."""
