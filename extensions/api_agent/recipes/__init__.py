"""A recipe saves an answer's steps, so that they can run again with no model."""
