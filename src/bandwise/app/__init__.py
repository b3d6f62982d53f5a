"""The labelling page. Start at `session`, which holds its parts."""
