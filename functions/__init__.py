"""The four functions that the model can call, one file each, and the code that they share.

Each of the four returns a string and never raises, because the model can only read text.
"""
