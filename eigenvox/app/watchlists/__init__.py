"""Watchlists: lists of known fraudsters, against which callers are screened."""
