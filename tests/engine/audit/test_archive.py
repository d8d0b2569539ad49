"""Archived records read as before, verify against the chain, and survive a kill at any step."""

import shutil
import sqlite3
from contextlib import closing
from itertools import count

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sqlalchemy import text

from dryframe.engine import Site
from dryframe.engine.runs import read_back
from dryframe.engine.runs.lab_sync import LabTable
from dryframe.engine.runs.recording import record
from dryframe.kb.entries import Block, LabResult, LabRow, Samples
from dryframe.kb.journal import archiving, chain, copying
from dryframe.kb.journal.archive_format import ESTIMATE_ROW, Page, Place, pack
from dryframe.kb.journal.blocks import last_block
from dryframe.kb.journal.faults import Altered, MissingArchive
from dryframe.kb.journal.reading import LAST
from dryframe.kb.journal.retractions import of_run
from tests.engine.inference.correction.test_correction import HOUR, flat, frame
from tests.support.plant import SECOND, START, block, dryframe, frame_data, make_site, replayed, site_data, write_yaml
from tests.support.server import at, served

A = np.round(50 + 60 * np.sin(np.arange(300) / 25), 1)  # leaves the frame's range, which raises advisories
SAMPLES = block(A, A + 1, A / 3, spans=[(0, None, "b1"), (100, None, "b2"), (200, None, "b3")])
CUT = at(250 * 30)


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr("dryframe.engine.runs.run._CHECKPOINT_AFTER", 25)
    monkeypatch.setattr("dryframe.engine.audit.archive.REACH", 20)
    monkeypatch.setattr(archiving, "_PAGE_ENTRIES", 30)
    monkeypatch.setattr(archiving, "_FILE_ENTRIES", 200)


def plant(folder, database=None):
    """A replay, then two live dryers in turn, a sample an entry, with lab results of which one is voided."""
    data = site_data()
    data["dryers"]["south"] = site_data()["dryers"]["north"]
    site = make_site(folder, frame_data("f", 10, slope=0.1), data=data, database=database)
    replayed(site, SAMPLES.cut(0, 50), [LabResult("moisture", START, START + SECOND, 15)])
    for start in range(0, 300, 10):
        for dryer in ("north", "south"):
            entries = [Samples(block=SAMPLES.cut(row, row + 1)) for row in range(start, start + 10)]
            record(site.store, dryer, "ppcs", lambda _, entries=entries: entries)
        if start in (40, 160):
            site.enter_lab("north", at(start * 30), {"moisture": 14.0}, reported=at(start * 30 + 60))
        if start == 70:
            site.void_lab("north", at(1200), reason="wrong tray")
    return site


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dryframe.engine.runs.run._CHECKPOINT_AFTER", 25)
        plant(folder := tmp_path_factory.mktemp("plant")).close()
    return folder


@pytest.fixture
def site(template, tmp_path):
    with Site(shutil.copytree(template, tmp_path / "site"), by="admin") as site:
        yield site


def sql(site, statement):
    with site.store.database.writing() as connection:
        result = connection.execute(text(statement))
        return [tuple(row) for row in result] if result.returns_rows else None


def all_that_is_read(site):
    estimates = list(site.estimates(replays=True))
    trend, log = site.trend("north"), read_back.read(site.store, site.plan("north"), with_estimates=True)
    report = msgspec.to_builtins(site.report("north", start=at(0), end=at(9000), now=at(9999)), enc_hook=repr)
    with site.store.reading() as journal:
        times = range(START, START + 9000 * SECOND, 700 * SECOND)
        blocks = [(journal.block_from(2, time).link, last_block(journal, 2, time).link) for time in times]
        retractions = of_run(journal, 2)
    return {
        "blocks": blocks,
        "retractions": retractions,
        "estimates": estimates,
        "searches": [
            (list(site.estimates(**query)), site.extents(**query))
            for query in (
                *({"batch": "b2"}, {"quality": "bad"}, {"after": 70}),
                *({"start": at(start), "end": at(end)} for start, end in ((900, 4000), (2000, 6000), (3500, 6000))),
            )
        ],
        "traces": [site.trace(estimate.id) for estimate in estimates[::97]],
        "trend": (trend.points.packed().tobytes(), trend.reasons, trend.frames, trend.lab_values.tolist()),
        "log": (Block.join(log.blocks).readings.tobytes(), log.estimates.numbers.tobytes(), log.lab()),
        "report": {key: value for key, value in report.items() if key != "head"},
        "views": [sorted(sql(site, f"SELECT * FROM {view}"), key=repr) for view in ("lab_results", "advisories")],
    }


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_every_reader_gives_the_same_after_archiving(site, kind, request):
    if kind == "postgresql":
        site.close()
        data = site_data()
        data["dryers"]["south"] = site_data()["dryers"]["north"]
        write_yaml(site.store.folder / "site.yaml", data | {"database": request.getfixturevalue("postgres")})
        dryframe(site.store.folder, "move", site.store.folder / "site.db")
        site = Site(site.store.folder, by="admin")
    before, head, rows = all_that_is_read(site), site.head(), sql(site, "SELECT * FROM estimates ORDER BY id")
    first, second = site.archive(at(3000)), site.archive(CUT)
    assert (first.moved, first.faults) == (50 + 2 * 100, [])
    assert first.moved + second.moved + second.recent == 50 + 2 * 250
    assert all_that_is_read(site) == before
    assert sql(site, "SELECT * FROM estimates ORDER BY id") == rows[first.moved + second.moved :]
    assert sql(site, "SELECT sum(estimates), min(first_id) FROM archived") == [(first.moved + second.moved, 1)]
    proof = site.verify(head)
    assert (proof.faults, proof.recomputed) == ([], 650)
    assert site.archive(CUT).sealed == []
    site.close()


def test_a_missing_archive_is_named_and_holds_up_only_what_needs_it(site):
    old = site.archive(at(3000)).sealed[0].file
    site.archive(at(10**6))
    path = site.store.folder / "archives" / old
    path.rename(site.store.folder / old)
    for read in (
        lambda: site.trace(60),
        lambda: list(site.estimates(batch="b1")),
        lambda: site.report("north", end=at(900)),
    ):
        with pytest.raises(MissingArchive, match=old):
            read()
    assert [old in fault for fault in site.verify().faults] == [True]
    assert old in dryframe(site.store.folder, "backup", site.store.folder / "b.db", status=1).err
    assert [archive.present for archive in site.archives()][:2] == [False, True]
    assert len(list(site.estimates(batch="b3"))) == 200
    assert site.report("north", start=at(6000), end=at(7000))
    assert site.verify(start=at(6000), end=at(7000)).ok
    shutil.rmtree(path.parent)
    with served(site) as client:
        assert client.post({"time": at(9000).isoformat(), "signals": {"a": 20}}).json()["estimates"][0]["value"] == 12


@pytest.mark.parametrize("lost", [0, 1], ids=["the second", "the third"])
def test_an_archive_that_is_lost_before_its_records_have_moved_stops_no_archiving(site, monkeypatch, lost):
    before = all_that_is_read(site)
    with monkeypatch.context() as patch:
        patch.setattr("dryframe.engine.audit.archive.REACH", 10**6)  # so the live runs' records are only sealed
        site.archive(at(1500))
        file = [archive.file for cut in (3000, 4500) for archive in site.archive(at(cut)).sealed][lost]
    (path := site.store.folder / "archives" / file).rename(away := site.store.folder / file)
    result = site.archive(CUT)
    assert (result.moved + result.recent, [file in fault for fault in result.faults]) == (2 * 200, [True])
    assert all_that_is_read(site) == before
    assert [file in fault for fault in site.verify().faults] == [True]
    away.rename(path)
    assert site.archive(CUT).moved == 2 * 50
    assert (all_that_is_read(site), site.verify().faults) == (before, [])


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("UPDATE archive_pages SET labels = '[]' WHERE run = 2", "not what was sealed"),
        ("UPDATE archive_pages SET moved = false WHERE run = 3", "was removed"),
        (
            "UPDATE entries SET actor = 'other' WHERE kind = 'samples' AND run = 2 AND seq = 3",
            "does not match its hash",
        ),
        ("UPDATE events SET value = 9 WHERE kind = 'lab' AND run = 2", "does not match its hash"),
        ("INSERT INTO estimate_rows (id, label, time, value) VALUES (60, 51, 0, 5)", "estimate 60 belongs to no entry"),
    ],
)
def test_verify_names_a_change_to_what_stayed_in_the_database(site, statement, named):
    site.archive(CUT)
    sql(site, statement)
    assert named in " ".join(site.verify().faults)


def test_an_altered_archive_gives_no_number_and_a_restore_mends_it(site, tmp_path):
    path = site.store.folder / "archives" / site.archive(CUT).sealed[0].file
    first = site.trace(1)
    assert site.backup(tmp_path / "backup.db").faults == []
    contents = bytearray(path.read_bytes())
    contents[sql(site, "SELECT position FROM archive_pages WHERE run = 1")[0][0] + 50] ^= 1
    path.write_bytes(contents)
    with pytest.raises(Altered, match=path.name):
        site.trace(1)
    assert path.name in site.verify().faults[0]
    assert site.restore(tmp_path / "backup.db").faults == []
    assert (site.trace(1), site.verify().faults) == (first, [])


def test_a_backup_with_its_archives_restores_on_another_machine(site, tmp_path):
    site.archive(CUT)
    site.backup(tmp_path / "backup.db")
    (new := tmp_path / "new").mkdir()
    shutil.copy(site.store.folder / "site.yaml", new)
    dryframe(new, "restore", tmp_path / "backup.db")
    with Site(new) as restored:
        assert list(restored.estimates()) == list(site.estimates())
        assert restored.verify(site.head()).ok


def test_a_damaged_block_is_archived_as_it_is_and_stays_named(site):
    sql(site, "UPDATE estimate_rows SET value = value + 1 WHERE id = 55")
    named = site.verify().faults
    assert "estimates 55 to 55) does not match its hash" in named[0]
    assert site.archive(CUT).faults == named[:1]
    assert site.verify().faults == named


@pytest.mark.parametrize(
    ("statement", "left"),
    [
        ("UPDATE entries SET actor = CAST(x'ff' AS TEXT) WHERE first_estimate = 55", [55]),
        ("UPDATE entries SET first_estimate = 640 WHERE first_estimate = 55", [55]),
        ("UPDATE entries SET recorded = 'noon' WHERE first_estimate = 55", [55]),
        ("DELETE FROM entries WHERE first_estimate = 55", [55]),
        ("DELETE FROM estimate_rows WHERE id = 55", []),
    ],
    ids=["no UTF-8", "other estimates", "wrong type", "no entry", "no estimate"],
)
def test_a_block_that_cannot_be_read_stays_and_the_rest_is_archived(site, statement, left, tmp_path):
    def read():
        trend = site.trend("north", end=at(3000)).points.packed().tobytes()
        return list(site.estimates(start=at(0), end=at(3000))), trend, site.trace(160)

    sql(site, statement)
    before, faults = read(), site.verify().faults
    first, second = site.archive(at(3000)), site.archive(at(6000))
    assert (first.moved, second.moved, second.faults) == (50 + 2 * 100 - 1, 2 * 100, [])
    assert first.faults == faults[:1]
    assert sql(site, "SELECT id FROM estimate_rows WHERE id <= 450") == [(estimate,) for estimate in left]
    assert (read(), site.verify().faults[0]) == (before, faults[0])
    assert len(faults) <= 3  # no sound block is blamed
    assert site.verify(start=at(2400), end=at(7000)).ok
    assert site.backup(tmp_path / "backup.db").faults == []


def test_a_period_is_verified_alone(site):
    site.archive(at(3000))
    sql(site, "UPDATE estimate_rows SET value = 3 WHERE id = 650")
    folder = site.store.folder
    early = dryframe(folder, "verify", "--from", at(2400).isoformat(), "--to", at(3600).isoformat(), "--json").json()
    assert (early["whole"], early["head"], early["runs"]) == (False, None, 2)
    assert 2 * 41 <= early["recomputed"] <= 2 * (41 + 25)
    assert "estimate 650 has value" in dryframe(folder, "verify", "--from", at(8000).isoformat(), status=1).err
    assert "no readings" in dryframe(folder, "verify", "--from", at(10**6).isoformat(), status=2).err
    assert "one or the other" in dryframe(folder, "verify", "--to", "2024-03-05", "--head", site.head(), status=2).err


def test_several_processes_find_what_one_does(site, monkeypatch):
    site.archive(at(3000))
    sql(site, "UPDATE estimate_rows SET value = 3 WHERE id = 650")
    alone, steps = site.verify(), []
    monkeypatch.setattr("dryframe.engine.audit.parallel._WORTH_PROCESSES", 0)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    assert site.verify(progress=lambda *step: steps.append(step)) == alone
    assert len(alone.faults) == 2
    assert 650 < steps[-1][0] <= steps[-1][1]


class Killed(BaseException):
    pass


def test_archiving_that_stops_at_any_step_loses_nothing_and_is_finished_later(site, monkeypatch):
    """Each attempt gets one step further. The test of real kills is in test_backup.py."""
    expected, steps = list(site.estimates(replays=True)), count()

    def stopping(function):
        def call(*args, **options):
            result = function(*args, **options)
            if next(steps) == allowed:
                raise Killed
            return result

        return call

    for module, name in ((archiving, "write"), (copying, "put_in_place"), (archiving, "seal"), (archiving, "move")):
        monkeypatch.setattr(module, name, stopping(getattr(module, name)))
    for allowed in count():
        try:
            site.archive(at(3000 + 300 * min(allowed, 3)))
            break
        except Killed:
            steps = count()
            assert list(site.estimates(replays=True)) == expected
    assert allowed > 4
    assert site.verify().ok
    files = {path.name for path in (site.store.folder / "archives").iterdir()} - {".lock"}
    assert files == {archive.file for archive in site.archives()}
    with closing(sqlite3.connect(site.store.folder / "site.db")) as connection:
        assert connection.execute("PRAGMA freelist_count").fetchone() == (0,)


@given(
    readings=arrays(np.float64, (2, 6), elements=st.floats() | st.integers(-999, 999).map(lambda tenths: tenths / 10)),
    numbers=arrays(np.uint64, 6),
    times=arrays(np.int64, 6),
    flagged=st.booleans(),
)
def test_a_page_keeps_every_bit(readings, numbers, times, flagged):
    whole = Block(time=times, readings=readings, flags=np.ones((2, 6), np.uint8) if flagged else None)
    table = np.zeros(6, ESTIMATE_ROW)
    table["id"], table["time"], table["value"], table["raw"] = range(7, 13), times, numbers.view(float), readings[0]
    table["low"], table["high"] = readings[1], numbers[::-1].view(float)
    blocks = []
    for seq, (start, stop) in enumerate([(0, 1), (1, 5), (5, 6)], 3):
        body, data = chain.encode(Samples(block=whole.cut(start, stop)))
        span = times.item(start), times.item(stop - 1)
        blocks.append((chain.ChainLink(seq, 1, seq, 9, stop - start, 7 + start, *span, "samples", "ppcs", body), data))
    page = Page(pack(blocks, table, {4: Place(1, 2, b"hash")}, {}))
    assert (list(page.blocks(0, LAST)), page.estimates.tobytes(), page.checkpoints) == (
        blocks,
        table.tobytes(),
        {4: Place(1, 2, b"hash")},
    )


def test_a_lab_result_whose_archive_is_missing_is_recorded_and_holds_up_no_other(tmp_path):
    history, sampled = flat(4, 20), (3 * HOUR + 110, 10)
    rows = [LabRow("moisture", history.time.item(row), history.time.item(-1), 12.4) for row in sampled]
    values = []
    for folder, table in ((tmp_path / "recent", rows[:1]), (tmp_path / "both", rows)):
        with make_site(folder, frame()) as site:
            entries = [Samples(block=history.cut(row, row + 10)) for row in range(0, len(history) - 10, 10)]
            for entry in entries:
                record(site.store, "north", "ppcs", lambda _, entry=entry: [entry])
            site.archive(at(2 * 3600))
            shutil.rmtree(folder / "archives")
            assert len(site.sync_lab("north", [LabTable(table)]).records) == len(table)
            record(site.store, "north", "ppcs", lambda _: [Samples(block=history.cut(len(history) - 10, len(history)))])
            *_, before, after = site.estimates(start=at(3 * 3600))
            values.append(after.value)
            assert after.value > before.value
    assert values[0] == values[1]
