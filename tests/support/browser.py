"""Real Chromium on a served site. Any console error, request beyond loopback or serious axe finding fails the test.

With DRYFRAME_SCREENSHOTS naming a folder, `Tab.check_page` saves each page there at each size.
"""

import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

from tests.support.requirements import need
from tests.support.server import until

PASSWORD = "dry grain keeps"
SIZES = (1920, 1080), (1024, 768), (390, 844)
MARKUP = '<img src=x onerror="alert(1)"><b>=1+1</b>{{7*7}}%{y}'
# If the page or an open dialog scrolls sideways, the start of the first element that sticks out of it.
_TOO_WIDE = """() => {
  const box = [document.documentElement, ...document.querySelectorAll("dialog[open]")]
    .find((box) => box.scrollWidth > box.clientWidth);
  const sticksOut = (element) => !element.closest(".scroll *")
    && element.getBoundingClientRect().right > box.getBoundingClientRect().right + 0.5;
  return box && ([...box.querySelectorAll("*")].find(sticksOut) ?? box).outerHTML.slice(0, 200);
}"""

# A page's words, also those in dialogs and folds, but not those that are folded away as technical or are to be copied.
_WORDS = """() => {
  const page = document.body.cloneNode(true);
  page.querySelectorAll(".technical > :not(summary), .verbatim, textarea, noscript").forEach((part) => part.remove());
  page.querySelectorAll("code, pre").forEach((source) => source.replaceWith(`\\`${source.textContent}\\``));
  const walker = document.createTreeWalker(page, NodeFilter.SHOW_TEXT), words = [];
  while (walker.nextNode()) words.push(walker.currentNode.data);
  return words.join(" ").replace(/\\s+/g, " ");
}"""
_NOT_PLAIN = {
    "a hash": r"@[0-9a-f]{6,}|\b(?=[0-9]*[a-f])[0-9a-f]{32,}\b|-more-[0-9a-f]{4}\b",
    "source or a command": r"`|\bdryframe (?:serve|init|train|verify|user|lab|sensor|invalidate|report|archive|demo)\b",
    "a rule's term": r"\b(?:signal|output|variable|moisture)\.[a-z]",
    "a command's option": r"(?<!\S)--[a-z]",
    "too many digits": r"(?<![\w.:])(?=\d+\.\d+(?!\w|\.\d))(?:0\.0*)?[1-9](?:\.?\d){5}",
    "a bare “sample”": r"(?i)(?<!\blab )\bsamples?\b",
}


def unplain_words(text):
    """List what is not plain in a page's text, each with the words around its first occurrence."""
    return [
        f"{kind} in “{text[max(0, found.start() - 60) : found.end() + 40]}”"
        for kind, pattern in _NOT_PLAIN.items()
        if (found := re.search(pattern, text))
    ]


@contextmanager
def chromium():
    """Launch a headless Chromium, or skip the test if there is none."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    need(path, "Chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser
        browser.close()


@contextmanager
def demo_command(command=(sys.executable, "-c", "from dryframe.adapters.cli import main; main()"), **popen):
    """Run `dryframe demo`. Give its printed `link`, with `url`, `wait_for(pattern)`, `process` and `output`."""
    process = subprocess.Popen([*command, "demo"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **popen)
    output = []
    threading.Thread(target=lambda: [output.append(line) for line in process.stdout], daemon=True).start()

    def wait_for(pattern):
        def search():
            assert process.poll() is None, "".join(output)
            return re.search(pattern, "".join(output))

        return until(search, 300)

    try:
        link = wait_for(r"(http\S+)/console/\S+")
        yield SimpleNamespace(link=link[0], url=link[1], wait_for=wait_for, process=process, output=output)
    finally:
        process.terminate()
        process.wait(60)


class Tab:
    """A browser tab that collects faults, and asserts on closing that there were none.

    `page` is Playwright's. Add to `expected` a part of each console error that the test brings about.
    """

    def __init__(self, browser):
        self.context = browser.new_context(viewport={"width": 1920, "height": 1080}, locale="en-GB")
        self.page, self.faults, self.expected, self.url = self.context.new_page(), [], [], ""
        self.page.set_default_timeout(60_000)
        self.context.on("request", self._requested)
        self.page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on(
            "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else self.faults.append(dialog.message)
        )

    def log_in(self, site, url, *roles, name=None):
        """Log in to the server at `url` as a new person, called `name` or after the first role, and return the page."""
        name, self.url = name or roles[0], url
        site.accounts.add(name, roles, None)
        cookie = {"name": f"dryframe-{urlsplit(url).port}", "value": site.accounts.admit(name)}
        self.context.add_cookies([cookie | {"domain": "127.0.0.1", "path": "/console"}])
        return self.page

    def open(self, path):
        """Go to a path under /console."""
        return self.page.goto(f"{self.url}/console{path}")

    def check_page(self, name):
        """Once its trends are drawn, check the page with axe, for plain words, and for sideways scrolling."""
        from axe_playwright_python.sync_playwright import Axe

        self.page.wait_for_load_state()
        self.page.locator(".plot:not([data-drawn]):visible").first.wait_for(state="detached")
        for violation in Axe().run(self.page).response["violations"]:
            if violation["impact"] in ("serious", "critical"):
                self.faults.append(
                    f"{name}: {violation['id']} at {[node['html'][:200] for node in violation['nodes'][:3]]}"
                )
        self.faults += [f"{name} has {fault}" for fault in unplain_words(self.page.evaluate(_WORDS))]
        folder = os.environ.get("DRYFRAME_SCREENSHOTS")
        for width, height in SIZES[::-1]:
            self.page.set_viewport_size({"width": width, "height": height})
            if folder:
                self.page.screenshot(path=Path(folder) / f"{name}-{width}.png", full_page=True)
            if too_wide := self.page.evaluate(_TOO_WIDE):
                self.faults.append(f"{name} scrolls sideways at {width} px: {too_wide}")

    def close(self):
        """Close the tab, and fail if it met a fault that was not expected."""
        self.context.close()
        faults = [fault for fault in self.faults if not any(part in fault for part in self.expected)]
        assert not faults, faults

    def _requested(self, request):
        address = urlsplit(request.url)
        if address.scheme not in ("data", "blob") and address.hostname != "127.0.0.1":
            self.faults.append(f"a request to {request.url}")
