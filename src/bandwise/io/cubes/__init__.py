"""One module per file format. Each turns a file into a `Source`."""
