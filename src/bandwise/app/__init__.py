"""The labelling page. Only `server`, `page` and `panels` know of a browser."""
