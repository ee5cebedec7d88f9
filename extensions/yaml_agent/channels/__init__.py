"""The ways in, beside the command line. Each turns a message into one call of `Service.ask`."""
