"""Runs one command so that it can reach only the working directory. It knows nothing about models."""

from sandbox.errors import SandboxError
from sandbox.sandbox import Sandbox

__all__ = ["Sandbox", "SandboxError"]
