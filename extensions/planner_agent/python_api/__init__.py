"""The classes and functions that a Python program uses. They have the names that Alfredo gave them."""
