"""Files written from text, and what is read from them as plain lists."""

import math
from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from dryframe.adapters.files import Options, read_history, read_lab
from dryframe.adapters.files.drafting.draft import draft_site
from dryframe.adapters.files.drafting.site_text import StatedFacts
from dryframe.adapters.files.drafting.site_text import plan_of as drafted_plan
from dryframe.kb.entries import Block
from dryframe.kb.plan.compiler import Planner
from dryframe.kb.schema.forms import checked
from dryframe.kb.schema.site import SiteForm
from dryframe.ontology.vocabulary import Vocabulary
from tests.support.plant import site_data

ZONE = "Europe/Berlin"
SIGNALS = {
    "hot_air": {"unit": "degC", "valid": [-40, 150], "tag": "TT-101"},
    "feed": {"unit": "kg/h", "tag": "FT-201"},
}


def plan_of(signals=SIGNALS, timezone=ZONE, **dryer):
    """Return the plan of a dryer `north` with these signals and no frames."""
    site = checked(site_data(signals=signals, **dryer) | {"timezone": timezone}, SiteForm, "site.yaml")
    return Planner(Vocabulary(), site, "north").plan([])


def local_time(time, zone=ZONE):
    """Write microseconds since 1970 as ISO text in `zone`."""
    return datetime.fromtimestamp(time / 1e6, UTC).astimezone(ZoneInfo(zone)).isoformat(" ")


def drafted(paths, **options):
    """Draft a site from files, and return its plan and what a later command reads from them."""
    plan = drafted_plan(draft_site(paths, [], StatedFacts(timezone="UTC"), Options(**options)))
    return plan, Block.join(list(read_history(paths, plan, Options(**options))))


def log(header, row, count=6, second=0):
    """Return a file with a row a minute. In `row`, {t} is the time and {n} counts from 0."""
    rows = (row.format(t=f"2023-10-19 12:{n:02}:{second:02}", n=n) for n in range(count))
    return "\n".join([header, *rows, ""])


class FileFixture:
    """Writes files and reads them back.

    A file is its text, its bytes, or a path. Times come back as text on Berlin's clock, with the offset.
    """

    def __init__(self, folder):
        self.folder = folder

    def paths(self, files):
        """Return a path for each file, writing those that are given as text or bytes."""
        paths = []
        for number, content in enumerate(files, 1):
            if isinstance(content, str | bytes):
                path = self.folder / f"export{number}.csv"
                path.write_bytes(content.encode() if isinstance(content, str) else content)
                content = path
            paths.append(content)
        return paths

    def history(self, *files, plan=None, **options):
        """Read a history, and return its `times`, `clock`, `readings`, `spans` and `notes`."""
        history = read_history(self.paths(files), plan or plan_of(), Options(**options))
        block = Block.join(list(history))
        assert history.samples == len(block)
        readings = [[None if math.isnan(value) else value for value in row] for row in block.readings.tolist()]
        times = [local_time(time) for time in block.time.tolist()]
        return SimpleNamespace(
            times=times,
            clock=[time[11:-6] for time in times],
            readings=readings,
            spans=[(span.row, span.material, span.batch) for span in block.spans],
            notes="\n".join(history.notes),
        )

    def lab(self, *files, plan=None, **options):
        """Read lab files, and return their `results`, `values` and `notes`."""
        lab = read_lab(self.paths(files), plan or plan_of(), Options(**options))
        results = [
            (result.name, local_time(result.time)[:16], local_time(result.reported)[:16], result.value)
            for result in lab.results
        ]
        return SimpleNamespace(
            results=results, values=[result.value for result in lab.results], notes="\n".join(lab.notes)
        )

    def workbook(self, *, name="book.xlsx", **sheets):
        """Write a workbook, and return its path.

        A cell is a value, or a value and its number format.
        """
        import openpyxl

        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for number, row in enumerate(rows, 1):
                for column, content in enumerate(row, 1):
                    value, form = content if isinstance(content, tuple) else (content, None)
                    if value is not None:
                        cell = sheet.cell(number, column, value)
                        cell.number_format = form or cell.number_format
        book.save(self.folder / name)
        return self.folder / name
