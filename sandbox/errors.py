"""The one error that the sandbox raises."""


class SandboxError(Exception):
    """A command could not be started. The message says why, and what the user can do about it."""
