"""Four optional programs on the one loop. Each has an extra of its own, and none imports another."""
