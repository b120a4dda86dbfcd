"""Validation of client-chosen identifiers: speaker ids, call ids, and the names of groups, routers and keys."""

import hashlib
import re

from eigenvox.app.errors import InvalidRequestError

MAX_IDENTIFIER_LENGTH = 128
IDENTIFIER_PATTERN = rf"^[A-Za-z0-9._+@:-]{{1,{MAX_IDENTIFIER_LENGTH}}}$"
IDENTIFIER_RULE = f"up to {MAX_IDENTIFIER_LENGTH} letters, digits and . _ - + @ :"
# A watchlist member is stored like a speaker, and a watchlist is searched like a group, under a key with this prefix.
# No identifier contains it, so no request can name a key.
WATCHLIST_PREFIX = "~"


def restore_plus_signs(identifier: str) -> str:
    """Undo query-string decoding of the + in a telephone number. No valid `identifier` contains a space."""
    return identifier.replace(" ", "+")


def is_identifier(value: object) -> bool:
    """Return whether `value` is a string that is a valid identifier."""
    return isinstance(value, str) and re.fullmatch(IDENTIFIER_PATTERN, value) is not None


def validate_identifier(identifier: str, kind: str) -> str:
    """Return `identifier`, or raise InvalidRequestError. `kind` names it in the message, such as "speaker id"."""
    if not is_identifier(identifier):
        raise InvalidRequestError(f"{identifier[:MAX_IDENTIFIER_LENGTH]!r} cannot be a {kind}. Use {IDENTIFIER_RULE}")
    return identifier


def validate_new_identifier(identifier: str, kind: str) -> str:
    """Like `validate_identifier`, for something that is being created. Lookups still accept ids made only of dots."""
    if not validate_identifier(identifier, kind).strip("."):
        raise InvalidRequestError(
            f"{identifier!r} cannot be a {kind}: HTTP clients remove such segments from a URL. "
            "Include a character other than a dot."
        )
    return identifier


def build_member_key(watchlist: str, member_id: str) -> str:
    """Return the `speakers.id` of a watchlist member. It is a digest, because both ids together can be too long."""
    return WATCHLIST_PREFIX + hashlib.sha256(f"{watchlist}/{member_id}".encode()).hexdigest()[:32]


def parse_identifier_list(query_value: str, kind: str) -> list[str]:
    """Split the comma-separated `query_value`, and validate each entry as an identifier of that `kind`.

    A leading space is either a decoded + or padding after the comma, so such an entry yields both identifiers.
    """
    identifiers = []
    for entry in query_value.split(","):
        identifier = validate_identifier(restore_plus_signs(entry.strip()), kind)
        identifiers.append(identifier)
        if entry.startswith(" "):
            identifiers.append(f"+{identifier}")
    return identifiers
