"""Projects, in a real browser."""

import pytest
from playwright.async_api import expect

from tests.support.browser import button, follow, sign_in, submit
from tests.support.projects import MENDED, ORDERS, RENAMED, TOTAL, Project


@pytest.mark.exhaustive
async def test_a_stop_project_stops_when_run_by_token_and_repairs_when_run_from_the_page(
    page, server_org, model
):
    project = await Project.working(server_org, onStepFailure="stop")
    await project.load(RENAMED)
    model.repair(MENDED, held=True)

    by_token = await project.run()

    assert (by_token["status"], model.repairs) == ("failed", [])
    await sign_in(page, server_org, f"{project.path}/steps/total")
    await expect(page.get_by_text("Showing the last successful run's results")).to_be_visible()
    await expect(page.get_by_role("region", name="Rows")).to_contain_text("60.75")

    await follow(page, "Close")
    await submit(page, "Run")
    graph = page.get_by_role("region", name="Step graph")
    await expect(graph).to_contain_text("Repairing")
    async with page.expect_event("load"):
        model.release()
    await expect(graph).to_contain_text("Repaired")

    await follow(page, "total")
    await expect(page.get_by_role("region", name="Rows")).to_contain_text("65.75")
    await expect(page.get_by_text("Showing the last successful run's results")).to_have_count(0)
    await follow(page, "History")
    repair = page.get_by_role("article", name="Version 2")
    await expect(repair).to_contain_text("Passed the back-test")
    await expect(repair.get_by_role("insertion")).to_have_text(MENDED)


async def test_a_project_is_made_on_the_pages_and_its_settings_save_on_selection(page, server_org):
    await server_org.source("orders", ORDERS)
    await sign_in(page, server_org, "/library")
    await follow(page, "New project")
    await page.get_by_label("Name").fill("Close")
    await submit(page, "Create")
    await page.get_by_label("Name").fill("net/gross")
    await page.get_by_label("Code").fill(TOTAL)
    await button(page, "Save and run").click()
    await expect(page.get_by_role("alert")).to_contain_text("slash")
    await page.get_by_label("Name").fill("total")
    await submit(page, "Save and run")
    await expect(page.get_by_role("region", name="Rows")).to_contain_text("60.75")

    await follow(page, "Close")
    await follow(page, "Project Settings")
    choices = page.get_by_role("group", name="When a step fails")
    await expect(choices.get_by_label("Repair with AI")).to_be_checked()
    for label in ("Stop and keep previous results", "Run this project"):
        async with page.expect_event("load"):
            await page.get_by_label(label).click()
        await expect(page.get_by_role("status")).to_have_text("Saved")

    await expect(choices.get_by_label("Stop and keep previous results")).to_be_checked()
    [project] = await server_org.items("/projects")
    assert (project["onStepFailure"], project["runOnChange"]) == ("stop", False)
