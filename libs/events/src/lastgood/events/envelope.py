"""An event on the wire: a CloudEvent in JSON."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from lastgood.chassis.ids import new_id
from lastgood.chassis.telemetry.traces import traceparent
from lastgood.events.contracts import Event

DATA_VERSION = 1
CONTENT_TYPE = "application/cloudevents+json"

_PLAIN = r"^[^\x00]{1,200}$"


class Envelope(BaseModel):
    """A CloudEvent, in structured mode."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    specversion: Literal["1.0"]
    id: str = Field(pattern=_PLAIN)
    """The same on a repeat."""
    source: str
    """`/lastgood/` and the name of the service."""
    type: str = Field(pattern=_PLAIN)
    subject: str = Field(pattern=_PLAIN)
    """The id of the asset."""
    time: datetime | None = None
    datacontenttype: str = "application/json"
    dataversion: int = DATA_VERSION
    """An extension: the major version of `data`. A reader parks what is newer than it knows."""
    traceparent: str | None = Field(None, exclude_if=lambda value: value is None)
    """An extension: the W3C trace context of the work that made the event. Absent unless tracing is on."""
    data: dict[str, Any]


def wrap(event: Event, service: str, now: datetime) -> Envelope:
    return Envelope(
        specversion="1.0",
        id=new_id("evt"),
        source=f"/lastgood/{service}",
        type=event.event_type,
        subject=event.asset_id,
        time=now,
        traceparent=traceparent(),
        data=event.model_dump(mode="json"),
    )
