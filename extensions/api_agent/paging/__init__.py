"""Fetches all the pages of a collection, or says that some are missing."""
