"""Each page of a site that has recorded nothing, with its server and without it."""

import pytest
from playwright.sync_api import expect

from tests.support.plant import frame_data, make_site

PAGES = (
    "overview dryers/north dryers/north/lab frames frames/one frames/one/what-if rules training search report worth"
    " journal account setup setup/people setup/dryers/north/limits setup/dryers/north/live"
)
MISSING = "dryers/south estimates/7 frames/two releases/north:9 shadows/north training/north/result"


@pytest.mark.long
def test_every_page_is_readable_and_says_when_the_server_is_gone(tmp_path, serve, tab):
    site = make_site(tmp_path, frame_data("one"))
    page = tab.log_in(site, serve(site).url, "operator", "engineer", "auditor")
    tab.expected += ["ERR_INTERNET_DISCONNECTED", "status of 404", "status of 422"]
    for path in PAGES.split():
        assert tab.open(f"/{path}").ok, path
        tab.check_page(name := f"empty-{path.replace('/', '-')}")
        tab.context.set_offline(True)
        if page.locator("[data-live]").count():
            expect(page.get_by_text("No connection to the server")).to_be_visible()
            tab.check_page(f"{name}-disconnected")
        tab.context.set_offline(False)
    for path in MISSING.split():
        assert tab.open(f"/{path}").status < 500, path
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        tab.check_page(f"missing-{path.partition('/')[0]}")
