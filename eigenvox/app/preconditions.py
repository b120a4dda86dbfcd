"""`If-Match` and `If-None-Match` on requests that change a resource, as RFC 9110 section 13.1 specifies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from eigenvox.app.errors import PreconditionFailedError


@dataclass(frozen=True)
class Preconditions:
    """The entity tags of each header, or None if the request does not have it."""

    if_match: frozenset[str] | None = None
    if_none_match: frozenset[str] | None = None

    @classmethod
    def from_headers(cls, if_match: Sequence[str] | None, if_none_match: Sequence[str] | None) -> Self:
        """Parse the comma-separated lines of each header."""
        return cls(_parse_tags(if_match), _parse_tags(if_none_match))

    def check_etag(self, etag: str | None, resource_name: str) -> None:
        """Raise PreconditionFailedError unless both conditions hold. `etag` is None if the resource does not exist."""
        if self.if_match is not None:
            if etag is None:
                raise PreconditionFailedError(f"{resource_name} does not exist. Omit If-Match to create it.")
            if self.if_match.isdisjoint(["*", etag]):
                raise PreconditionFailedError(
                    f"{resource_name} has changed: If-Match is not its current ETag. Get it again, and repeat the edit."
                )
        if etag and self.if_none_match and not self.if_none_match.isdisjoint(["*", etag, f"W/{etag}"]):
            raise PreconditionFailedError(f"{resource_name} exists already. Omit If-None-Match to replace it.")


UNCONDITIONAL = Preconditions()


def _parse_tags(header_lines: Sequence[str] | None) -> frozenset[str] | None:
    return None if header_lines is None else frozenset(map(str.strip, ",".join(header_lines).split(",")))
