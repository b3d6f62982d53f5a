"""Small immutable types, and the functions that measure them. Nothing here opens a file."""
