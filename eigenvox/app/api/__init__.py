"""The HTTP API: one router for each resource, assembled in `application`."""
