"""Signing in through a real OpenID provider."""

from secrets import token_hex

import httpx
import pytest

from lastgood.chassis.settings import Settings
from tests.support.api import Api
from tests.support.openid import come_back
from tests.support.visitor import Visitor
from tools.processes import free_port


@pytest.fixture(scope="module")
async def company(new_platform, openid):
    async with new_platform(**openid.settings, oidc_new_account_domains="Staff.example") as platform:
        yield platform


@pytest.fixture
async def mia(company):
    return await company.first_admin.person("Mia")


@pytest.fixture
def configure(company, monkeypatch):
    """Gives the running services other settings."""

    def change(**settings):
        assert settings.keys() <= Settings.model_fields.keys()
        for name, value in settings.items():
            monkeypatch.setitem(company.settings.__dict__, name, value)

    return change


async def begin(visitor, **query):
    return httpx.URL((await visitor.http.get("/login/oidc", params=query)).headers["location"])


async def who(visitor):
    page = await visitor.open("/settings/account")
    return page.all("body")[0].get("data-person")


@pytest.mark.both_modes
async def test_a_sign_in_that_one_replica_began_is_finished_by_another_and_only_once(company, openid, mia):
    visitor, thief = Visitor(company), Visitor(company)
    request, other_tab = (
        await begin(visitor, next="/library"),
        await begin(visitor, next="//elsewhere.example"),
    )
    thief.http.cookies = visitor.http.cookies
    subject = await openid.knows(mia.email.upper())
    back = await openid.answer(request, subject)
    await company.restart("web")

    assert (await come_back(visitor, back)).path == "/library"

    assert await who(visitor) == mia.id
    assert request.params["redirect_uri"] == f"{company.settings.address}/login/oidc/callback"
    assert request.params["code_challenge_method"] == "S256"
    assert "has been used" in (await come_back(visitor, back)).text
    assert "failed (invalid_grant)" in (await come_back(thief, back)).text
    assert await who(thief) is None
    assert (await come_back(visitor, await openid.answer(other_tab, subject))).path == "/"


async def test_an_answer_to_another_sign_in_lets_nobody_in(company, openid, mia):
    visitor, subject = Visitor(company), await openid.knows(mia.email)
    theirs = httpx.URL(await openid.answer(await begin(Visitor(company)), subject))
    states = [(await begin(visitor)).params["state"] for _ in range(3)]

    for url, said in (
        (theirs, "wasn't begun in this browser"),
        (theirs.copy_set_param("state", "é; x"), "wasn't begun in this browser"),
        # This provider ignores PKCE, so it is the nonce that doesn't match.
        (theirs.copy_set_param("state", states[0]), "failed (invalid_claim)"),
        (theirs.copy_merge_params({"state": states[1], "code": "made-up"}), "failed (invalid_grant)"),
        (theirs.copy_merge_params({"state": states[2], "error": "access_denied"}), "failed (access_denied)"),
        (theirs.copy_set_param("error", "Call 555 0100"), "failed (unknown)"),
    ):
        page = await come_back(visitor, url)
        assert (page.status, said in page.text, await who(visitor)) == (403, True, None), page.text


async def test_a_sign_in_that_was_left_too_long_has_expired(company, openid, mia):
    visitor = Visitor(company)
    back = await openid.answer(await begin(visitor), await openid.knows(mia.email))

    await company.advance(minutes=11)

    assert "has expired" in (await come_back(visitor, back)).text


async def test_no_unverified_unknown_or_deactivated_person_gets_in(company, openid, mia):
    admin, visitor = company.first_admin, Visitor(company)
    left = await admin.person("Left")
    await admin.patch(f"/users/{left.id}", {"email": "left@staff.example", "active": False})
    before = await admin.items("/users")

    for email, claims, said in (
        (mia.email, {"email_verified": False}, "is verified"),
        (mia.email, {"name": "Mia"}, "is verified"),
        ("new@staff.example", {"email_verified": "false"}, "is verified"),
        ("new@not.staff.example", {}, "has no account here"),
        ("left@staff.example", {}, "is deactivated"),
    ):
        page = await openid.sign_in(visitor, email, **claims)
        assert (page.status, said in page.text, await who(visitor)) == (403, True, None), page.text
    assert await admin.items("/users") == before


async def test_a_newcomer_of_an_allowed_domain_is_a_viewer_whose_mailbox_is_no_way_in(
    company, openid, mailbox
):
    visitor, admin = Visitor(company), company.first_admin

    await openid.sign_in(visitor, "nia@staff.example", email_verified=True, name="Nia")

    nia = await admin.get(f"/users/{await who(visitor)}")
    assert (nia["name"], nia["role"], nia["signIn"]) == ("Nia", "viewer", "provider")
    await company.http.post("/api/v1/password-resets", json={"email": nia["email"]})
    await company.settle()
    assert await admin.items("/deliveries", recipientId=nia["id"]) == []
    assert (await visitor.sign_in(nia["email"], "provider")).status_code == 401


async def test_the_provider_serves_one_organization(company, openid, mia, configure):
    other, visitor = await company.first_admin.organization(), Visitor(company)
    invited = await other.post("/users", {"name": "Ivy", "email": f"{token_hex(4)}@example.com"})
    assert "doesn't use this provider" in (await openid.sign_in(visitor, invited["email"])).text
    assert await who(visitor) is None

    configure(oidc_organization=(await other.get("/me"))["organizationId"])

    await openid.sign_in(visitor, invited["email"])
    assert (await other.get(f"/users/{await who(visitor)}"))["signIn"] == "provider"
    assert "doesn't use this provider" in (await openid.sign_in(Visitor(company), mia.email)).text
    await openid.sign_in(visitor, "otto@staff.example")
    assert (await other.get(f"/users/{await who(visitor)}"))["email"] == "otto@staff.example"


async def test_an_invitation_offers_the_provider_only_to_its_organization(company, mailbox):
    async def welcome(admin):
        ivy = Api(company.http, None, email=f"{token_hex(4)}@example.com")
        await admin.post("/users", {"name": "Ivy", "email": ivy.email})
        await company.settle()
        visitor = Visitor(company)
        visitor.csrf = (await visitor.open("/login/password")).csrf
        return (await visitor.submit("/login/link", link=mailbox.links(ivy)[0])).text

    assert "Use single sign-on" in await welcome(company.first_admin)
    elsewhere = await welcome(await company.first_admin.organization())
    assert "Welcome, Ivy" in elsewhere
    assert "Use single sign-on" not in elsewhere


async def test_a_provider_that_is_away_is_named_and_passwords_still_work(company, openid, mia, configure):
    visitor = Visitor(company)
    back = await openid.answer(await begin(visitor), await openid.knows(mia.email))

    configure(oidc_issuer=f"http://127.0.0.1:{free_port()}")

    for page in (await come_back(visitor, back), await visitor.open("/login/oidc")):
        assert (page.status, "provider isn't answering" in page.text) == (503, True)
    assert (await visitor.sign_in(mia.email)).is_redirect
