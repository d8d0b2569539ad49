"""However samples are saved, the same ones are read."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from dryframe.adapters.files import resampling, spool
from dryframe.adapters.files.formats import delimited_text
from tests.adapters.files.file_fixture import FileFixture, local_time, plan_of

START = datetime(2023, 10, 19, 21, 50, tzinfo=UTC)  # ten minutes before Berlin's midnight
FORMS = ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%y %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"]
PLAN = plan_of()
reading = st.none() | st.integers(-9999, 99_999).map(lambda hundredths: hundredths / 100)


def read_in_small_pieces(*files, size, **options):
    """As a file of many megabytes is: in batches, through the temporary file, and sorted a window at a time."""
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(delimited_text, "_CHUNK", size),
        patch.multiple(spool, _IN_MEMORY=size, _WINDOW_CELLS=size // 4, STRIDE=2),
        patch.multiple(resampling, _WINDOW=max(size // 20, 6), STRIDE=2),
    ):
        return FileFixture(Path(folder)).history(*files, plan=PLAN, **options)


@given(
    st.lists(st.tuples(st.integers(0, 9999).map(float), reading), min_size=2, max_size=40),
    st.sampled_from(FORMS),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.sampled_from([90, 400, 2**20]),
    st.randoms(use_true_random=False),
)
def test_samples_survive_any_way_of_saving(samples, form, marks, encoding, line_end, by_tag, size, random):
    times = [local_time((START + timedelta(seconds=30 * step)).timestamp() * 1e6) for step in range(len(samples))]
    rows = []
    for when, values in zip(times, samples, strict=True):
        written = datetime.fromisoformat(when).strftime(form)
        cells = ["Bad" if value is None else str(value).replace(".", marks[1]) for value in values]
        rows += [[written, "TT-101", cells[0]], [written, "feed", cells[1]]] if by_tag else [[written, *cells]]
    rows += random.sample(rows, 2)
    random.shuffle(rows)
    header, cut = (
        ["Time", "Tag", "Value"] if by_tag else ["Time", "Hot air [°C]", "feed"],
        random.randint(1, len(rows) - 1),
    )
    files = [line_end.join(map(marks[0].join, [header, *part])).encode(encoding) for part in (rows[:cut], rows[cut:])]
    read = read_in_small_pieces(*files, size=size)
    assert (read.times, read.readings) == (times, [list(series) for series in zip(*samples, strict=True)])


@given(
    st.lists(st.sets(st.integers(0, 1500), min_size=1, max_size=30), min_size=2, max_size=2),
    st.sampled_from([90, 2**20]),
)
def test_a_held_value_is_the_latest_that_is_young_enough(logged, size):
    logged = {"hot_air": [2 * second for second in logged[0]], "feed": [2 * second + 1 for second in logged[1]]}
    rows = [f"{START + timedelta(seconds=at)},{tag},{at}" for tag, seconds in logged.items() for at in seconds]
    read = read_in_small_pieces("\n".join(["time,tag,value", *rows]), size=size, hold=100 * 10**6)
    expected = {}
    for sample in range(0, max(map(max, logged.values())) + 30, 30):
        latest = [
            max((at for at in tag_times if 0 <= sample - at <= 100), default=None) for tag_times in logged.values()
        ]
        if latest != [None, None]:
            expected[local_time((START.timestamp() + sample) * 1e6)] = tuple(latest)
    assert dict(zip(read.times, zip(*read.readings, strict=True), strict=True)) == expected
