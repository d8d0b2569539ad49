"""A new user at the browser: from `dryframe serve` in an empty folder, through the set-up, to a live estimate."""

import base64
import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.browser import PASSWORD
from tests.support.server import serve_command, until

_DROP = """files => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of files)
    dataTransfer.items.add(new File([Uint8Array.from(atob(bytes), (c) => c.charCodeAt(0))], name));
  for (const type of ["dragover", "drop"])
    document.body.dispatchEvent(new DragEvent(type, { dataTransfer, bubbles: true, cancelable: true }));
}"""


@contextmanager
def started(folder, *options):
    """Run `dryframe serve` in a folder without accounts, and give its client. That also has the printed `link`."""
    with serve_command(folder, {}, *options) as server:
        server.link = until(lambda: re.search(r"http\S+/console/welcome\S+", server.log()), 60)[0]
        yield server


class NewUser:
    """Goes through the pages by what they show, and counts the clicks. Choosing from a list takes two."""

    def __init__(self, page):
        self.page, self.clicks = page, 0

    def click(self, name, then=None, role="button"):
        """Click a button or a link, and wait for the page whose heading has the words `then`."""
        self.clicks += 1
        self.page.get_by_role(role, name=name).first.click(timeout=300_000)
        if then:
            self.sees(then)

    def sees(self, heading):
        expect(self.page.get_by_role("heading", name=heading).first).to_be_visible(timeout=90_000)
        self.page.wait_for_load_state()

    def type(self, label, text):
        self.clicks += 1
        self.page.get_by_label(label).first.fill(str(text))

    def choose(self, label, words):
        self.clicks += 2
        self.page.get_by_label(label).first.select_option(label=words)

    def register(self, link, name="Kadri"):
        self.page.goto(link)
        self.type("Your name", name)
        self.type("Password", PASSWORD)
        self.type("Repeat the password", PASSWORD)
        self.click(re.compile("Begin|Make the account"))

    def drop(self, *paths):
        """Drag files onto the page."""
        self.sees("Add the dryer's files")
        self.clicks += 1
        with self.page.expect_event("load", timeout=120_000):
            self.page.evaluate(_DROP, [(path.name, base64.b64encode(path.read_bytes()).decode()) for path in paths])

    def add_files(self, dryer, *paths, then="Check how the columns were read"):
        self.drop(*paths)
        self.type("The dryer's name", dryer)
        self.click("Next: check the columns", then)

    def train_and_go_live(self):
        """Go on from the limits."""
        self.click("Next: train")
        self.page.wait_for_url("**/training?*")
        self.click(re.compile("^Train$"))
        self.click("Next: go live", "Go live with", role="link")
        self.click("Go live", "is live")

    def estimate(self, readings):
        """Type in readings, and return the estimate as it is shown."""
        for signal, value in readings.items():
            self.type(re.compile(f"^{signal}$"), value)
        self.click("Estimate now", "typed in")
        return self.page.locator(".estimate").inner_text()
