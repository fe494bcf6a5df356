"""The trust of any assets."""

from typing import Annotated

from pydantic import Field

from lastgood.chassis.routing import Caller, api_router, part
from lastgood.chassis.shapes import Body, Page
from lastgood.view.survey import AssetTrust, Survey

router = api_router("Trust")


class TrustQuestion(Body):
    ids: list[str] = Field(max_length=5000)


@router.post("/trust")
async def get_trust(
    asked: TrustQuestion, person: Caller, survey: Annotated[Survey, part(Survey)]
) -> Page[AssetTrust]:
    """For assets of any kind. It changes nothing, and leaves out those that you can't open."""
    return Page(items=await survey.trust_of(person, asked.ids))
