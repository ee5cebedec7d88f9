"""Finds what a step changed in the folder, and keeps the copies that --diff and --undo need."""
