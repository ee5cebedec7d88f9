"""The code that makes the small program in main.py safe to use on real work. The loop itself is not here."""

VERSION = "1.2.0"
