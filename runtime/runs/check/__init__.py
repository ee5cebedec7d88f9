"""--check: check.py decides, verdict.py runs the tests once, and observer.py watches them in the sandbox."""

from runtime.runs.check.check import Check, withdrawn_orders

__all__ = ["Check", "withdrawn_orders"]
