"""What lets the small program in main.py be trusted on real work. It never runs the loop itself."""

VERSION = "1.0.0"
