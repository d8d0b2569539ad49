"""Logging in and out, in a browser."""

from playwright.sync_api import expect

from tests.support.browser import MARKUP, PASSWORD
from tests.support.plant import frame_data, make_site


def test_a_newcomer_makes_an_account_logs_in_and_out(tmp_path, serve, tab):
    site, page = make_site(tmp_path, frame_data("one")), tab.page
    tab.url = serve(site).url
    tab.open("/account")
    expect(page.get_by_text("open the one-time link")).to_be_visible()
    tab.check_page("login")
    site.accounts.add(MARKUP, ["operator"], PASSWORD)
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_label("Password").fill("not the password")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").filter(has_text="The name or the password is wrong.")).to_be_visible()
    page.get_by_label("Password").fill(PASSWORD)
    tab.expected.append("ERR_INTERNET_DISCONNECTED")
    tab.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.locator(".refusal")).to_have_text("The server did not answer.")
    tab.context.set_offline(False)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    tab.check_page("account")
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("status")).to_have_text("You are logged out.")
