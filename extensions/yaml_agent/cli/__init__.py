"""The command line: its arguments, and the code for each command."""
