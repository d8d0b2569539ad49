"""The page that says what the estimate is worth, in a browser."""

import re

from playwright.sync_api import expect

from dryframe.adapters.console.engineer import uploads
from dryframe.adapters.files import Options
from tests.engine.analysis.worth.worth_plant import LIMIT, exact_frame, history, plant, write_files
from tests.support.browser import MARKUP


def keep(site, folder, **how):
    paths = write_files(folder, *history(**how))
    uploads.keep(site.store.folder, "north", uploads.DataFileSet([paths[0]], [paths[1]], Options()))


def test_an_engineer_works_it_out_and_a_manager_reads_it(tmp_path, serve, tab):
    site = plant(tmp_path / "site", exact_frame(), limits={"Oats": LIMIT})
    url = serve(site).url
    page = tab.log_in(site, url, "engineer")
    work_out, lead = page.get_by_role("button", name="Work it out"), page.locator(".worth-lead")

    tab.open("/worth")
    work_out.click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing has been recorded live")
    tab.check_page("worth-empty")

    keep(site, tmp_path)
    page.reload()
    polls = []
    page.route("**/jobs/*", lambda route: route.continue_() if polls else polls.append(route))
    work_out.click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    tab.check_page("worth-busy")
    polls[0].continue_()
    expect(lead).to_contain_text("give the dryer's response time", timeout=180_000)  # the worker starts
    typed = {"Response time": "10", "Dried product": "4,5", "Running time": "8,000", "Product's price": "200"}
    for label, text in (typed | {"Price of heat": "0,05", "Currency": MARKUP[:12]}).items():
        page.get_by_label(label).fill(text)
    work_out.click()
    expect(page.get_by_role("alert")).to_contain_text("Write “8000” or “8”.")
    page.get_by_label("Running time").fill("8000")
    work_out.click()
    expect(lead).to_contain_text(re.compile(rf"points wetter .* about [\d,]+\s{re.escape(MARKUP[:10])}"))
    page.get_by_label("Currency").fill("€")
    work_out.click()
    expect(page.locator("#toast")).to_contain_text("The new figures are applied")
    expect(page.get_by_label("Dried product")).to_have_value("4,5")
    tab.check_page("worth")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="Letter"))) == 1
    sentence = lead.text_content()

    tab.expected.append("ERR_INTERNET_DISCONNECTED")
    tab.context.set_offline(True)
    work_out.click()
    expect(page.locator(".refusal")).to_contain_text("The server did not answer")
    tab.check_page("worth-disconnected")
    tab.context.set_offline(False)

    tab.log_in(site, url, "auditor")
    tab.open("/worth")
    expect(work_out).to_have_count(0)
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as a file").click()
    assert sentence in download.value.path().read_text(encoding="utf-8")

    keep(site, tmp_path, seed=1)
    page.reload()
    expect(page.get_by_text("The history's files have changed")).to_be_visible()
    expect(page.get_by_role("link", name="Save as a file")).to_have_count(0)
