"""What users call, composed from the packages before it."""
