"""The four functions that the model can call. Each returns a string and never raises."""
