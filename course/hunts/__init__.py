"""The hunts: small projects with a task, on which an agent works with a real model."""
