"""The web console at `/`, and its single-use sign-in link."""
