"""The command line: flags, what is printed, the demo, and the commands for saved runs."""
