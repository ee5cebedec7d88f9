"""Runs a learner's code: in a process of its own, against a scripted model, or in the sandbox."""
