"""Tests of the course itself: right answers must pass its checks, and wrong answers must fail."""
