"""The registry, fitting and the model file."""
