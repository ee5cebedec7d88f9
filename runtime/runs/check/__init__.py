"""--check: check.py decides, command.py runs the tests once, and originals.py puts tests back in a copy."""

from runtime.runs.check.check import Check, last_words, withdrawn_orders

__all__ = ["Check", "last_words", "withdrawn_orders"]
