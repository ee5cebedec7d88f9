"""The two form skills: learn a form once, then submit rows to it with no model."""
