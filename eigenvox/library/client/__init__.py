"""The client of the REST API and of streams."""
