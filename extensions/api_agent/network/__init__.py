"""Where a request may go, and the code that sends it."""
