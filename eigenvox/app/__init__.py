"""The service, its store and the command line."""
