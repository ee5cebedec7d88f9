"""Import paths from release 1.0, kept for the programs that use them. New code does not."""
