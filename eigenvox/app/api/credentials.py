"""Parsing of the Authorization header."""

import base64

from eigenvox.app.errors import UnauthorizedError


def parse_bearer_token(header: str) -> str:
    """Return the token in `header`, or "" if its scheme is not Bearer."""
    return _parse_credentials(header, "bearer")


def parse_basic_password(header: str) -> str:
    """Return the password in `header`, or "" if its scheme is not Basic. Some telephony platforms send only Basic."""
    try:
        return base64.b64decode(_parse_credentials(header, "basic")).decode().partition(":")[2]
    except ValueError:
        raise UnauthorizedError("The Basic credentials cannot be decoded. Send the key as the password.") from None


def _parse_credentials(header: str, expected_scheme: str) -> str:
    scheme, _, credentials = header.partition(" ")
    return credentials.strip() if scheme.lower() == expected_scheme else ""
