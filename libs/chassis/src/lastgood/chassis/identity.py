"""Who is calling. No service trusts the network: each call carries a short-lived identity, signed for
the one service that it is sent to."""

import time
from enum import StrEnum
from typing import Literal

import jwt

from lastgood.chassis.errors import Forbidden, Unauthenticated
from lastgood.chassis.keys import Keys
from lastgood.chassis.shapes import Shape

LIFETIME_SECONDS = 60


class Role(StrEnum):
    ADMIN = "admin"
    MEMBER = "member"
    VIEWER = "viewer"


class Person(Shape):
    id: str
    organization_id: str
    email: str
    name: str
    role: Role
    download_tables: bool
    via: Literal["page", "token"]
    """Which credential they came with: a signed-in page means that someone is watching."""

    @property
    def is_admin(self) -> bool:
        return self.role is Role.ADMIN

    def require_admin(self) -> None:
        if not self.is_admin:
            raise Forbidden("admin_only", "Only an admin can do this.")

    def require_creator(self) -> None:
        if self.role is Role.VIEWER:
            raise Forbidden("read_only", "A viewer can read, but can't create anything.")

    def require_download(self) -> None:
        if not self.download_tables:
            raise Forbidden("download_not_allowed", "An admin has turned off Download tables for your role.")


class Identities:
    def __init__(self, keys: Keys, service: str) -> None:
        self._key = keys.derive("identity")
        self._service = service

    def sign(self, audience: str, person: Person | None) -> str:
        """Without a person, the service speaks for itself."""
        claims = {
            "iss": self._service,
            "aud": audience,
            "exp": int(time.time()) + LIFETIME_SECONDS,
            "person": person and person.model_dump(),
        }
        return jwt.encode(claims, self._key, "HS256")

    def verify(self, token: str) -> Person | None:
        try:
            claims = jwt.decode(
                token, self._key, ["HS256"], audience=self._service, options={"require": ["exp"]}
            )
        except jwt.InvalidTokenError:
            raise Unauthenticated("bad_identity", "This call has no valid identity.") from None
        return Person.model_validate(claims["person"]) if claims["person"] else None
