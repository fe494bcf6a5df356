"""What holds for every page, and for signing in."""

import re

import pytest

from tests.support.api import PASSWORD, form
from tests.support.endpoint import Endpoint
from tests.support.files import IMAGE, ORDERS, SHORT_ORDERS, workbook
from tests.support.visitor import Visitor, signed_in
from tests.support.waiting import eventually

HTML = "\"'><marquee onstart=x>"


async def test_every_page_keeps_html_as_text_and_needs_nothing_inline_or_from_elsewhere(
    platform, org, sqlite_db
):
    quoted = '"' + HTML.replace('"', '""') + '"'
    content = f"{quoted},due\n" + f"{quoted},01/02/2026\n" * 9 + f"{quoted}\n"
    job = await org.post(
        "/sources", **form(content, {"types": {HTML + "!": "text"}}, f"{HTML}.csv", name=HTML), wait=120
    )
    await org.source("book", workbook(**{HTML: [["id"], [1]]}))
    view = await org.view(f"{HTML} view", f"select {quoted}, count(*) as n from {quoted} group by all")
    kpi = await org.kpi(f"{HTML} KPI", f"select min({quoted}) from {quoted}")
    count = await org.kpi("Count", f"select count(*) from {quoted}")
    await org.post("/monitors", {"name": f"{HTML} monitor", "kpiId": count, "above": 1})
    await org.dashboard(f"{HTML} dashboard", view, kpi)
    await org.patch(f"/views/{view}", {"sql": f"select {quoted}::int from {quoted}"}, wait=120)
    steps = [{"name": f"{HTML} step", "kind": "sql", "code": f"select {quoted} from {quoted}"}]
    project = await org.post("/projects", {"name": f"{HTML} project", "steps": steps})
    await org.post(f"/projects/{project['id']}/runs", wait=120)
    await org.replace(job["assetId"], IMAGE)
    sqlite_db.run(
        f"create table {quoted} ({quoted} text primary key, n integer)",
        f"insert into {quoted} values ({quoted}, 'x'), ('a', 1)",
    )
    tables = [{"name": HTML, "as": f"{HTML} synced", "loadType": "incremental", "cursor": "n"}]
    connector = await org.post(
        "/connectors", {"name": HTML, "kind": "sqlite", "url": sqlite_db.url, "tables": tables}
    )
    await org.post(f"/connectors/{connector['id']}/sync", wait=120)
    await org.post("/schedules", {"assetId": connector["id"], "cron": "@daily", "enabled": False})
    await platform.settle()
    await org.patch(f"/users/{org.id}", {"name": HTML})
    await org.post("/me/tokens", {"name": HTML})
    workspace = await org.post("/workspaces", {"name": HTML})
    await org.grant(job["assetId"], workspace["id"], row_filter=f"{quoted} <> ''")
    visitor = await signed_in(platform, org)

    pages = await visitor.crawl()

    assert {path: page.status for path, page in pages.items() if page.status != 200} == {}
    assert HTML in pages[f"/sources/{job['assetId']}/quality"].text
    echoes = [
        await visitor.open(f"/library?search={HTML}"),
        await visitor.open(f"/login?next={HTML}"),
        await visitor.submit("/query", sql=f"select '</textarea>', {quoted} from {quoted}"),
        await visitor.submit("/query", sql=f"select {quoted}"),
        await visitor.submit("/settings/workspaces", name=HTML),
        await visitor.submit(
            "/settings/people", name=HTML, email=f"x{org.email}", password=PASSWORD, role="member"
        ),
    ]
    for page in (*pages.values(), *echoes):
        policy = page.headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "unsafe" not in policy and "frame-ancestors 'none'" in policy
        )
        assert (page.headers["x-content-type-options"], page.headers["cache-control"]) == (
            "nosniff",
            "no-store",
        )
        assert not page.all("marquee") and not page.all("style"), page.path
        assert all(re.fullmatch("/static/.*", script.get("src", "")) for script in page.all("script")), (
            page.path
        )
        inline = [name for _, each in page.elements for name in each if re.fullmatch("style|on.*", name)]
        assert inline == [], page.path


@pytest.mark.parametrize("role", ["member", "viewer"])
@pytest.mark.first_cases(1)
async def test_no_link_leads_a_reader_to_a_refusal(platform, org, role, sqlite_db):
    ada = await org.person("Ada", role)
    sqlite_db.run("create table t (n integer)", "insert into t values (1), ('x')")
    tables = [{"name": "t"}]
    connector = await org.post(
        "/connectors", {"name": "C", "kind": "sqlite", "url": sqlite_db.url, "tables": tables}
    )
    await org.post(f"/connectors/{connector['id']}/sync", wait=120)
    await org.grant(connector["id"] if role == "member" else connector["tables"][0]["sourceId"], ada, "edit")
    await org.grant(await org.source("orders", SHORT_ORDERS), ada, row_filter="id < 3")
    view, kpi = (
        await org.view("ids", "from orders select id"),
        await org.kpi("Count", "select count(*) from ids"),
    )
    monitor = await org.post("/monitors", {"name": "Watch", "kpiId": kpi, "above": 1})
    project = await org.post(
        "/projects", {"name": "Close", "steps": [{"name": "all", "kind": "sql", "code": "from ids"}]}
    )
    await org.post(f"/projects/{project['id']}/runs", wait=120)
    for shared in (
        project["id"],
        await org.dashboard("Review", view, kpi),
        monitor["id"],
        await org.view("more", "from ids"),
    ):
        await org.grant(shared, ada, showFilteredRows=True)
    await org.patch(f"/roles/{role}", {"downloadTables": False})

    pages = await (await signed_in(platform, ada)).crawl()

    assert {path: page.status for path, page in pages.items() if page.status != 200} == {}
    if role == "viewer":
        forms = {each["action"] for page in pages.values() for each in page.all("form") if each.get("method")}
        own = ("/logout", "/query", "/settings/account", "/settings/tokens")
        assert {each for each in forms if not each.startswith(own)} == set()


async def test_a_form_sent_while_signed_out_leads_back_to_its_page(platform):
    sent = await Visitor(platform).http.post("/query", headers={"referer": "http://lastgood/query?table=a"})

    assert sent.headers["location"] == "/login?next=/query%3Ftable%3Da"


async def test_a_webhook_keeps_its_deleted_workspace_and_its_secret_is_shown_once(platform, org):
    workspace, visitor = (
        (await org.post("/workspaces", {"name": "Gone"}))["id"],
        await signed_in(platform, org),
    )
    async with Endpoint().listening() as endpoint:
        fields = {
            "url": endpoint.url,
            "events": "pipeline.failure",
            "format": "standard",
            "workspace": workspace,
        }
        added = await visitor.http.post("/settings/webhooks", data=fields | {"csrf": visitor.csrf})
        path = added.headers["location"]
        assert "whsec_" not in str(added.headers)
        assert ["whsec_" in (await visitor.open(path)).text for _ in range(2)] == [True, False]
        assert (
            "will be sent no more notices"
            in (await visitor.open(f"/settings/workspaces/{workspace}/delete")).text
        )
        await org.delete(f"/workspaces/{workspace}")

        saved = await visitor.submit(path, **fields)

        assert "Its workspace has been deleted" in saved.text
        assert {"value": workspace, "selected": None} in saved.all("option")
        [webhook] = await org.items("/webhooks")
        assert webhook["workspaceId"] == workspace
        await org.patch(f"/webhooks/{webhook['id']}", {"enabled": False})
        assert (await org.refused("POST", f"/webhooks/{webhook['id']}/test")).code == "webhook_off"
    assert endpoint.posts == []


async def test_every_form_needs_the_csrf_token_of_its_own_session(platform, org):
    source = await org.source("orders", ORDERS)
    await org.grant(source, await org.person("Ada"))
    await org.dashboard("Review", await org.view("ids", "from orders"), await org.kpi("One", "select 1"))
    await org.post(
        "/projects", {"name": "Close", "steps": [{"name": "all", "kind": "sql", "code": "from ids"}]}
    )
    visitor, another = await signed_in(platform, org), await signed_in(platform, org)
    forms = [each for page in (await visitor.crawl()).values() for each in page.all("form")]
    actions = {each["action"].partition("?")[0] for each in forms if each.get("method") == "post"}
    assert {"/logout", "/sources", f"/sources/{source}/delete"} <= actions

    for action in (*actions, "/login"):
        for token in ("", another.csrf):
            answer = await visitor.http.post(action, data={"csrf": token})
            assert (answer.status_code, "This form has expired" in answer.text) == (403, True), action


async def test_a_session_is_for_pages_and_a_token_for_the_api(platform, org):
    visitor, stranger = Visitor(platform), Visitor(platform)
    cookie = (await visitor.sign_in(org.email)).headers["set-cookie"].lower()
    session = {"authorization": f"Bearer {visitor.http.cookies['lastgood_session']}"}
    stranger.http.cookies["lastgood_session"] = org.token

    assert "httponly" in cookie and "samesite=lax" in cookie
    assert (await visitor.http.get("/api/v1/me")).status_code == 401
    assert (await visitor.http.get("/api/v1/me", headers=session)).status_code == 401
    assert (await stranger.open("/audit")).path == "/login?next=/audit"


@pytest.mark.both_modes
async def test_a_session_ends_on_signing_out_with_a_new_password_and_with_time(platform, org):
    first, second = await signed_in(platform, org), await signed_in(platform, org)
    copied = dict(first.http.cookies)
    await first.submit("/logout")
    first.http.cookies = copied
    assert [(await each.open("/")).path for each in (first, second)] == ["/login", "/"]

    await org.patch(f"/users/{org.id}", {"password": PASSWORD, "currentPassword": PASSWORD})
    assert (await second.open("/")).path == "/login"

    third = await signed_in(platform, org)
    await platform.advance(hours=12, seconds=1)
    assert (await third.open("/")).path == "/login"


@pytest.mark.both_modes
async def test_five_wrong_passwords_close_sign_in_for_a_quarter_of_an_hour(platform, org):
    visitor, ada = Visitor(platform), await org.person("Ada")

    guesses = [(await visitor.sign_in(org.email.upper(), "a guess")).status_code for _ in range(6)]

    assert guesses == [401] * 5 + [429]
    assert (await visitor.sign_in(org.email)).status_code == 429
    assert (await org.refused("POST", "/tokens", {"email": org.email, "password": PASSWORD})).status == 429
    assert (await visitor.sign_in(ada.email)).is_redirect
    await platform.advance(minutes=15, seconds=1)
    assert (await visitor.sign_in(org.email)).is_redirect


async def test_a_refused_sign_in_does_not_tell_whether_the_person_exists(org):
    known, unknown = [
        await org.refused("POST", "/tokens", {"email": email, "password": "a guess"})
        for email in (org.email, f"nobody.{org.email}")
    ]

    assert (known.status, known) == (401, unknown)


async def test_signing_in_leads_on_only_to_a_page_of_our_own(platform, org):
    visitor = Visitor(platform)

    async def led_to(next):
        return (await visitor.sign_in(org.email, next=next)).headers["location"]

    assert await led_to("/library?search=a%20b") == "/library?search=a%20b"
    for elsewhere in (
        "https://example.com",
        "//example.com",
        "/\\example.com",
        "/\t/example.com",
        "javascript:1",
    ):
        assert await led_to(elsewhere) == "/"


async def test_a_file_is_uploaded_without_any_script(platform, org):
    visitor = await signed_in(platform, org)

    await visitor.submit("/sources", {"file": ("orders.csv", SHORT_ORDERS.encode())}, name="", options="{}")

    [source] = await org.items("/sources")
    await eventually(lambda: org.items("/audit"))
    assert "Rows short of file" in (await visitor.open(f"/jobs/{source['lastJob']['id']}")).text


async def test_pages_speak_to_someone_who_has_just_uploaded_a_file(platform, org):
    source = await org.source("Budget 2027", "due,net amount\n01/02/2027,1\n03/04/2027,2\n")
    failed = await org.post("/kpis", {"name": "Budget", "sql": 'select typo from "Budget 2027"'}, wait=60)
    visitor = await signed_in(platform, org)

    preview, kpi = [
        (await visitor.open(each)).text for each in (f"/sources/{source}", f"/kpis/{failed['assetId']}/sql")
    ]

    assert "Set the date order. Day first" in preview
    assert "Budget No data yet" in kpi
    assert '"Budget 2027" due text "net amount" integer' in kpi


async def test_a_page_says_which_panel_is_missing_and_shows_the_rest(platform, org):
    source = await org.source("orders", SHORT_ORDERS)
    visitor = await signed_in(platform, org)

    async with platform.down("view"):
        page = await visitor.open(f"/sources/{source}")
        status = await org.get("/status")
    assert (page.status, "The preview can't be shown" in page.text, "Rows short of file" in page.text) == (
        200,
        True,
        True,
    )
    assert (status["ready"], status["services"]["view"]["ready"]) == (False, False)

    async with platform.down("ingest"):
        pages = [await visitor.open(path) for path in ("/", "/library", "/audit", "/query")]
    for page in pages:
        assert (page.status, "can't be shown" in page.text) == (200, True), page.path
        assert not re.search("Nothing needs attention|No notes|No sources yet", page.text)
