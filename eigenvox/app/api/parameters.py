"""Path and query parameters that several endpoints share."""

from collections import Counter
from typing import Annotated, get_args, get_origin

from fastapi import Depends, Path, Query
from fastapi.dependencies.utils import get_flat_params
from fastapi.requests import HTTPConnection
from pydantic import BeforeValidator

from eigenvox.app.errors import InvalidRequestError
from eigenvox.app.identifiers import IDENTIFIER_PATTERN, IDENTIFIER_RULE, restore_plus_signs
from eigenvox.engine.speaker.decision import MAX_COST, Costs

type PathIdentifier = Annotated[str, Path(pattern=IDENTIFIER_PATTERN, description=f"Case-sensitive: {IDENTIFIER_RULE}")]
type QueryIdentifier = Annotated[str | None, Query(pattern=IDENTIFIER_PATTERN), BeforeValidator(restore_plus_signs)]
type PageSize = Annotated[int, Query(ge=1, le=1000)]


async def validate_query_parameter_names(request: HTTPConnection) -> None:
    """Reject unknown query parameters, and repeated ones that are not lists.

    FastAPI would ignore them, so a misspelled cost or group would silently change the decision.
    """
    if request.scope["type"] != "http" or not request.scope["query_string"] or not request.url.path.startswith("/v1/"):
        return
    annotations = {
        parameter.alias: parameter.field_info.annotation
        for parameter in get_flat_params(request.scope["route"].dependant)
        if parameter.alias not in request.path_params
    }
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in annotations:
            valid_names = ", ".join(sorted(annotations)) or "none"
            raise InvalidRequestError(f"{name[:64]!r} is not a parameter of this endpoint. It takes: {valid_names}.")
        if count > 1 and list not in map(get_origin, (annotations[name], *get_args(annotations[name]))):
            raise InvalidRequestError(f"{name} is given {count} times, and this endpoint takes it once.")


def _declare_cost(description: str) -> object:
    return Query(ge=1 / MAX_COST, le=MAX_COST, description=description)


async def _parse_costs(
    prior: Annotated[
        float, Query(gt=0, lt=1, description="Prior probability that the caller is the speaker, or is in the gallery.")
    ] = Costs.prior,
    cost_miss: Annotated[float, _declare_cost("Cost of rejecting the true speaker.")] = Costs.cost_miss,
    cost_false_accept: Annotated[float, _declare_cost("Cost of accepting an impostor.")] = Costs.cost_false_accept,
) -> Costs:
    return Costs(prior, cost_miss, cost_false_accept)


type CostsDep = Annotated[Costs, Depends(_parse_costs)]
