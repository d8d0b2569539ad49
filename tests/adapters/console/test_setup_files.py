"""What the set-up makes of files as plants have them, without a browser."""

import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from dryframe.adapters.console.engineer import uploads
from dryframe.adapters.console.engineer.option_words import QUESTIONS
from dryframe.adapters.console.setup import tasks
from dryframe.adapters.console.setup.progress import Setups
from dryframe.adapters.files.drafting.corrections import ColumnCorrection, Corrections
from dryframe.adapters.files.drafting.new_site import create_site_file, empty_site_text
from dryframe.adapters.files.options import OPTIONS
from dryframe.adapters.files.reader import FileReader
from dryframe.engine import Site

KEY, START = "0" * 12, datetime(2024, 3, 4, 8, tzinfo=UTC)
SIGNALS = "Heat,Fan,Feed,Belt"


def history(clock="%Y-%m-%d %H:%M", product=None, rows=120):
    lines = [
        f"{START + timedelta(minutes=n):{clock}},{70 + n % 9}.5,{n % 7}.5,{n % 5}.5,{n % 11}.5"
        + (f",{product[n * len(product) // rows]}" if product else "")
        for n in range(rows)
    ]
    return "\n".join([f"Time,{SIGNALS}{',Product' if product else ''}", *lines])


def lab(clock="%Y-%m-%d %H:%M", ahead=0):
    times = (START + timedelta(hours=ahead, minutes=n) for n in range(0, 120, 10))
    return "\n".join(["Time,Moisture", *(f"{time:{clock}},14.{time.minute}" for time in times)])


def quiet(*_):
    pass


class Drafting:
    """A set-up in a new site, at a plant two hours ahead of UTC."""

    def __init__(self, site, folder):
        self.site, self.folder, self.setups = site, folder, Setups(site.store.folder)
        self.answer(name="north", type="Dryer", timezone="Europe/Tallinn")

    def answer(self, **answers):
        with self.setups.changing(KEY, "Kadri") as setup:
            for name, value in answers.items():
                setattr(setup.answers, name, value)

    def add(self, files):
        for name, content in files.items():
            if isinstance(content, dict):
                with zipfile.ZipFile(self.folder / name, "w") as archive:
                    for member, text in content.items():
                        archive.writestr(member, text)
            else:
                (self.folder / name).write_text(content)
        return tasks.add_files(self.site, KEY, [self.folder / name for name in files])

    def kinds(self):
        return {file.name: file.kind for file in self.setups.find(KEY).answers.files}

    def read(self, **answers):
        self.answer(**answers)
        return tasks.read(self.site, self.setups.find(KEY), quiet)

    def save(self):
        """Save the dryer, and read its files as training will."""
        setup = self.setups.find(KEY)
        draft, setup.review = tasks.draft_dryer(self.site, setup, quiet)
        tasks.save_dryer(self.site, setup, setup.answers.stamp, draft)
        return uploads.kept(self.site.store.folder, "north").read(self.site.plan("north"))


@pytest.fixture
def drafting(tmp_path):
    create_site_file(tmp_path / "site", empty_site_text())
    with Site(tmp_path / "site") as site:
        site.sync()
        yield Drafting(site, tmp_path)


def test_the_history_and_the_lab_each_have_their_own_clock_and_date_order(drafting):
    drafting.add({"log.csv": history("%m/%d/%Y %H:%M"), "lab.csv": lab("%d/%m/%Y %H:%M", ahead=2)})
    problem = drafting.read()
    assert (problem.asked[0], problem.of_lab) == ("date_order", False)
    problem = drafting.read(options={"date_order": "mdy", "file_timezone": "UTC"})
    assert (problem.asked, problem.of_lab, problem.choices) == (["file_timezone"], True, ["Europe/Tallinn", "UTC"])
    review = drafting.read(lab_options={"file_timezone": "Europe/Tallinn"})
    assert (review.history.first, review.lab.first, review.warnings) == (START, START, [])
    readings, results = drafting.save()
    assert readings.begins == results.results[0].time == START.timestamp() * 10**6


def test_a_question_about_a_lab_file_is_for_the_lab_alone(drafting):
    drafting.add({"log.csv": history(), "lab.csv": "Time;Moisture\n2024-03-04 08:10;14\n2024-03-04 08:10;15"})
    problem = drafting.read()
    assert (problem.asked[0], problem.of_lab, problem.sheets[0].source) == ("conflicts", True, "lab.csv")
    assert drafting.read(lab_options={"conflicts": "mean"}).lab.count == 1
    assert [result.value for result in drafting.save()[1].results] == [14.5]


def test_an_archive_of_a_history_and_a_lab_file_is_taken_apart(drafting):
    results = "time,reported,y\n2024-03-04 08:10,2024-03-04 09:00,14.5\n2024-03-04 08:50,2024-03-04 09:30,15.5"
    export = {"export.zip": {"out/a.csv": history(), "out/b.csv": results, "read me.txt": "Ask Jaan.\nHe knows.\n"}}
    assert drafting.add(export) == []
    assert drafting.kinds() == {"a.csv": "history", "b.csv": "lab"}
    assert drafting.read().lab.count == 2
    assert drafting.add(export) == ["a.csv", "b.csv"]


def test_an_archive_whose_folders_tell_its_files_apart_stays_whole(drafting):
    drafting.add({"export.zip": {"one/data.csv": history(), "two/data.csv": lab()}})
    assert drafting.kinds() == {"export.zip": "both"}


def test_a_misleading_name_does_not_leave_a_set_up_without_a_history(drafting):
    drafting.add({"lab dryer.csv": history(), "history.csv": lab()})
    assert drafting.kinds() == {"lab dryer.csv": "history", "history.csv": "lab"}


def test_a_product_that_cannot_be_declared_is_named_with_a_remedy_that_works(drafting):
    drafting.add({"log.csv": history(product=["Oats", "Milk powder 26%"]), "lab.csv": lab()})
    (warning,) = drafting.read().warnings
    assert 'Rows of "Milk powder 26%" will not be learnt from' in warning
    unused = Corrections(columns={"Product": ColumnCorrection(role="unused")})
    review = drafting.read(options={"role": ["Product=ignore"]}, corrections=unused)
    assert (review.warnings, review.materials, review.history.count) == ([], [], 120)


@pytest.mark.parametrize("second", [SIGNALS, "Steam,Air,Load,Drum"])
def test_the_period_is_that_of_most_of_a_long_history_and_not_of_its_start(drafting, monkeypatch, second):
    monkeypatch.setattr("dryframe.adapters.files.drafting.draft._ROWS_FOR_PERIOD", 10)
    later = START + timedelta(hours=2 if second == SIGNALS else 0)
    fast = (f"{later + timedelta(seconds=10 * n):%Y-%m-%d %H:%M:%S},{n}.5,2.5,3.5,4.5" for n in range(720))
    drafting.add({"a.csv": history(), "b.csv": "\n".join([f"Time,{second}", *fast])})
    assert drafting.read().period == 10 * 10**6


def test_a_long_history_with_a_few_missing_readings_is_not_read_through_for_its_period(drafting, monkeypatch):
    monkeypatch.setattr("dryframe.engine.analysis.survey._KEPT_CELLS", 1000)  # as with a history of years
    counts = []

    class CountingReader(FileReader):
        def __iter__(self):
            for chunk in super().__iter__():
                counts.append(len(chunk.time))
                yield chunk

    monkeypatch.setattr("dryframe.adapters.files.drafting.draft.FileReader", CountingReader)
    header, *rows = history(rows=75_000).replace(",3.5,2.5,1.5", ",,2.5,1.5").splitlines()
    drafting.add({f"{n}.csv": "\n".join([header, *rows[n : n + 25_000]]) for n in range(0, 75_000, 25_000)})
    assert drafting.read(timezone="UTC").period == 60 * 10**6
    assert 0 < sum(counts) <= 25_000


def test_each_of_the_readers_options_has_plain_words():
    assert QUESTIONS.keys() == OPTIONS.keys()
