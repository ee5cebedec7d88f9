"""The four functions that the model can call, one file each, and the code that they share.

Each of the four returns a string, even for an error, because the model can only read text. The only exception
that leaves one is a guard's Refusal: see actions.py.
"""
