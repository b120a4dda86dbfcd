"""The endpoint that lists groups."""

from fastapi import APIRouter

from eigenvox.app.api.dependencies import RequireAnyScope, ServiceDep
from eigenvox.app.api.parameters import PageSize, QueryIdentifier
from eigenvox.app.groups import Group, GroupPage
from eigenvox.app.store import speaker_repository
from eigenvox.app.store.database import Database

router = APIRouter(tags=["speakers"])


@router.get("/v1/groups", operation_id="list_groups")
async def list_groups(
    _: RequireAnyScope, service: ServiceDep, limit: PageSize = 100, after: QueryIdentifier = None
) -> GroupPage:
    """List groups, sorted by name. A group exists while it has members."""
    return await service.executors.store.run(_read_page, service.database, limit, after)


def _read_page(database: Database, limit: int, after: str | None) -> GroupPage:
    with database.connect() as connection:
        member_counts = speaker_repository.count_group_members(connection, limit + 1, after)
    groups = [Group(name=name, speaker_count=count) for name, count in member_counts.items()]
    return GroupPage(groups=groups[:limit], next=groups[limit - 1].name if groups[limit:] else None)
