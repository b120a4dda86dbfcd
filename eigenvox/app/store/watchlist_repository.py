"""Queries on watchlists and their members. Each runs in the caller's transaction."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from eigenvox.app.store.schema import get_utc_now
from eigenvox.app.store.speaker_tables import speakers, watchlist_members, watchlists

# Every screening runs these statements, so they are built once.
_SELECT_RATE = select(watchlists.c.false_alarm_rate).filter_by(name=bindparam("name"))
_SELECT_MEMBER_ID = select(watchlist_members.c.member_id).filter_by(member_key=bindparam("key"))


class WatchlistRecord(NamedTuple):
    name: str
    false_alarm_rate: float
    created_at: datetime
    member_count: int


class MemberRecord(NamedTuple):
    member_key: str
    member_id: str
    created_at: datetime


def get_false_alarm_rate(connection: Connection, name: str) -> float | None:
    """Return None if there is no watchlist `name`."""
    rate: float | None = connection.scalar(_SELECT_RATE, {"name": name})
    return rate


def upsert_watchlist(connection: Connection, name: str, false_alarm_rate: float) -> None:
    settings = {"false_alarm_rate": false_alarm_rate}
    if not connection.execute(update(watchlists).filter_by(name=name), settings).rowcount:
        connection.execute(insert(watchlists), {"name": name, "created_at": get_utc_now(), **settings})


def delete_watchlist(connection: Connection, name: str) -> None:
    """Delete the watchlist, which must have no members."""
    connection.execute(delete(watchlists).filter_by(name=name))


def list_watchlists(connection: Connection, name: str | None = None) -> list[WatchlistRecord]:
    """Return all watchlists in name order, or only the one called `name`."""
    member_count = select(func.count()).where(watchlist_members.c.watchlist == watchlists.c.name).scalar_subquery()
    query = select(watchlists, member_count).order_by(watchlists.c.name)
    if name is not None:
        query = query.where(watchlists.c.name == name)
    return [WatchlistRecord(*row) for row in connection.execute(query)]


def insert_member(connection: Connection, member_key: str, name: str, member_id: str) -> None:
    connection.execute(insert(watchlist_members), {"member_key": member_key, "watchlist": name, "member_id": member_id})


def get_member_id(connection: Connection, member_key: str) -> str | None:
    member_id: str | None = connection.scalar(_SELECT_MEMBER_ID, {"key": member_key})
    return member_id


def list_members(
    connection: Connection, name: str, limit: int, *, after: str | None = None, member_id: str | None = None
) -> Sequence[MemberRecord]:
    """Return up to `limit` members of watchlist `name` that match every given filter, in id order."""
    columns = watchlist_members.c
    query = (
        select(columns.member_key, columns.member_id, speakers.c.created_at)
        .join_from(watchlist_members, speakers)
        .where(columns.watchlist == name, columns.member_id > (after or ""))
        .order_by(columns.member_id)
        .limit(limit)
    )
    if member_id is not None:
        query = query.where(columns.member_id == member_id)
    return [MemberRecord(*row) for row in connection.execute(query)]
