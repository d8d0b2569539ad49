"""The live service, driven as a protocol adapter drives it."""

import asyncio
import os
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryframe.engine import Site
from dryframe.engine.live import request_queue
from dryframe.engine.live.clock import FastClock
from dryframe.engine.live.faults import NotNewer, Standby, UnknownDryer
from dryframe.engine.live.samples import Sample
from dryframe.engine.runs.advisories import shelve_entries
from dryframe.kb.journal.faults import Unavailable
from dryframe.kb.registry.documents import registrable
from dryframe.ontology.refusal import Refused
from tests.support.plant import SECOND, START, dryframe, frame_data, make_site, site_data, write_yaml
from tests.support.server import StillClock, at

LINE = frame_data("line", 10, slope=0.1)  # 10 + a / 10
LIMITS = {"Oats": {"moisture": {"unit": "percent", "basis": "wet", "max": 14}}}


def sample(a, seconds=None, **more):
    return Sample(time=None if seconds is None else at(seconds), signals={"a": a, "b": 1, "c": 1}, **more)


def run(site, scenario, clock=None):
    """Enter the site's live service and return what the coroutine function `scenario` gives."""

    async def main():
        async with site.live(clock or StillClock()) as live:
            return await scenario(live)

    return asyncio.run(main())


async def eventually(condition):
    """Wait up to 30 s for `condition()` to be true."""
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


def entries_of(site, *kinds):
    """The stored entries of these kinds in the live run of `north`."""
    with site.store.reading() as journal:
        return list(journal.entries(journal.live_run("north"), kinds=kinds))


def current_value(live):
    """The value, quality and reason that `north` now publishes."""
    (estimate,) = live.current("north").estimates
    return estimate.value, estimate.quality, estimate.reason


@pytest.fixture
def site(tmp_path):
    with make_site(tmp_path, LINE) as site:
        yield site


def test_a_value_is_current_for_three_periods_by_the_monotonic_clock(site):
    async def scenario(live):
        assert current_value(live) == (None, "bad", "waiting for readings")
        await live.submit("north", [sample(20)], "plc")
        live.clock.advance(89.9)
        live.clock.wall += 3600 * SECOND
        assert current_value(live) == (12, "good", "")
        live.clock.wall -= 7200 * SECOND
        live.clock.advance(0.1)
        assert current_value(live) == (None, "bad", "stale: no readings have come for 90s")

    run(site, scenario)

    async def after_a_restart(live):
        assert current_value(live) == (None, "bad", "waiting for readings")

    run(site, after_a_restart)


def test_waiting_samples_share_a_block_and_a_refused_one_harms_no_other(tmp_path, database):
    async def scenario(live):
        asked = [live.submit("north", [sample(a)], "plc") for a in range(20)]
        asked.insert(7, live.submit("north", [sample(1), Sample(signals={"d": 1})], "plc"))
        return await asyncio.gather(*asked, live.submit("north", [sample(50)], "other"), return_exceptions=True)

    with make_site(tmp_path, LINE, database=database) as site:
        answers = run(site, scenario)
        assert "no signal called d" in str(answers.pop(7))
        assert [answer.estimates[0].value for answer in answers] == pytest.approx(
            [10 + a / 10 for a in (*range(20), 50)]
        )
        assert [answer.estimates[0] for answer in answers] == list(site.estimates())
        blocks = [(stored.link.actor, stored.link.estimates) for stored in entries_of(site, "samples")]
        assert blocks == [("plc", 20), ("other", 1)]
        assert site.verify().recomputed == 21


def test_a_resent_sample_gets_its_first_answer_after_a_restart_and_a_change_of_plan(tmp_path, database):
    samples = [sample(20, -90, batch="7", flagged=("b",)), sample(None, -60, batch="7"), sample(40, -30, batch="7")]

    async def again(live):
        assert await live.submit("north", samples, "plc") == first
        assert (await live.submit("north", samples[1:2], "plc")).estimates == first.estimates[1:2]
        assert current_value(live)[1] == "bad"  # an old answer does not become current
        longer = await live.submit("north", [*samples[1:], sample(50, 0)], "plc")
        assert [estimate.value for estimate in longer.estimates] == [None, 14, 30]
        for other in (sample(21, -90, batch="7", flagged=("b",)), sample(20, -90, batch="7"), sample(40, -30)):
            with pytest.raises(NotNewer, match="already has another sample"):
                await live.submit("north", [other, sample(1, 20)], "plc")

    with make_site(tmp_path, LINE, database=database) as site:
        first = run(site, lambda live: live.submit("north", samples, "plc"))
        data = site_data(signals={name: {"unit": "degC"} for name in "cbad"})
        make_site(tmp_path, frame_data("line", 30), data=data, database=database).close()
        run(site, again)
        assert site.verify().recomputed == 4


def test_the_same_sample_twice_at_once_is_journalled_once(site):
    async def scenario(live):
        return await asyncio.gather(*(live.submit("north", [sample(20, 0)], "plc") for _ in range(3)))

    first, second, third = run(site, scenario)
    assert first == second == third
    assert len(list(site.estimates())) == 1


def test_late_readings_are_kept_once_and_never_current(site):
    async def scenario(live):
        await live.submit("north", [sample(20, 0)], "plc")
        for _ in range(2):
            with pytest.raises(NotNewer, match="readings are kept"):
                await live.submit("north", [sample(70, -30)], "plc")
            await live.backfill("north", [sample(80, -90), sample(90, -60)], "historian")
        with pytest.raises(NotNewer, match="Nothing of the list was taken"):
            await live.submit("north", [sample(70, -10), sample(70, 10)], "plc")
        assert current_value(live)[0] == 12
        live.clock.advance(3600)  # a gateway comes back and empties its buffer
        assert (await live.submit("north", [sample(30, 30)], "plc")).estimates[0].value == 13
        assert current_value(live) == (None, "bad", "stale: the last readings came too late to be current")
        await live.submit("north", [sample(40, 3590)], "plc")
        assert current_value(live)[0] == 14

    run(site, scenario)
    assert [stored.entry().block.readings[0].tolist() for stored in entries_of(site, "backfill")] == [[70], [80, 90]]
    assert site.verify().recomputed == 3


@pytest.mark.parametrize("behind", [7200, 400 * 86400], ids=["two hours", "last year"])
def test_an_old_sample_is_answered_but_never_current_even_at_a_new_site(site, behind):
    async def scenario(live):
        for second in (0, 30):
            assert (await live.submit("north", [sample(20, second - behind)], "plc")).estimates[0].value == 12
            assert live.current("north").status == "stale"
            assert current_value(live) == (None, "bad", "stale: the last readings came too late to be current")
            live.clock.advance(30)
        await live.submit("north", [sample(30, 60)], "plc")
        assert current_value(live) == (13, "good", "")

    run(site, scenario)


@pytest.mark.skipif(os.name == "nt", reason="Windows lets nobody move a file that is open")
def test_no_value_is_given_into_a_journal_that_has_been_moved_away(site, tmp_path):
    async def scenario(live):
        await live.submit("north", [sample(20)], "plc")
        moved = (tmp_path / "site.db").rename(tmp_path / "elsewhere.db")
        with pytest.raises(Unavailable, match="moved or deleted"):
            await live.submit("north", [sample(30)], "plc")
        moved.replace(tmp_path / "site.db")
        await live.submit("north", [sample(40)], "plc")

    run(site, scenario)
    assert [estimate.value for estimate in site.estimates()] == [12, 14]


def test_samples_do_not_wait_for_a_queue_of_lab_results(site):
    async def scenario(live):
        results = [asyncio.create_task(live.lab("north", {"moisture": 14}, at(-1 - n), "lims")) for n in range(8)]
        await asyncio.sleep(0)
        await live.submit("north", [sample(20)], "plc")
        assert sum(task.done() for task in results) < 3
        assert [update.entries for update in await asyncio.gather(*results)] == [1] * 8

    run(site, scenario)


def test_a_lab_system_corrects_by_sending_again_and_a_resent_result_never_returns(site):
    async def scenario(live):
        async def send(value, **more):
            return (await live.lab("north", {"moisture": value}, at(-600), "lims", superseding=True, **more)).entries

        assert [await send(value) for value in (41.2, 41.2, 14.2, 41.2)] == [1, 0, 1, 0]
        await live.amend_lab("north", {"moisture": None}, at(-600), "kim", "wrong dryer")
        assert await send(14.2) == 0
        assert await send(14.2, reported=at(30)) == 1  # no resend, but a new report

    run(site, scenario)
    assert [(result.value, result.status) for result in site.lab_results("north")] == [
        (41.2, "corrected"),
        (14.2, "voided"),
        (None, "voiding"),
        (14.2, "stands"),
    ]


@pytest.mark.parametrize(
    ("samples", "kind", "words"),
    [
        ([sample(1, 0), sample(1, 61)], Refused, "over a minute ahead"),
        ([sample(1, 0), sample(1, 0)], NotNewer, "sort the list"),
        ([sample(1, -START / SECOND)], Refused, "set the sender's clock"),
        ([sample(1, batch="a\x00")], Refused, "printable"),
        ([sample(1, stale=("z",))], Refused, "no signal called z"),
        ([sample(1)] * 10_001, Refused, "too many"),
    ],
)
def test_a_list_is_refused_whole(site, samples, kind, words):
    with pytest.raises(kind, match=words):
        run(site, lambda live: live.submit("north", samples, "plc"))
    assert not list(site.estimates())


def test_a_long_list_is_numbered_in_order_and_keeps_the_sources_flags(site):
    async def scenario(live):
        with pytest.raises(UnknownDryer, match="did you mean north"):
            await live.submit("nort", [], "plc")
        samples = [sample(20, second - 5000) for second in range(5000)]
        return await live.submit("north", [*samples, sample(20, flagged=("a",)), sample(20, stale=("a",))], "plc")

    estimates = run(site, scenario).estimates
    assert [estimate.id for estimate in estimates] == list(range(1, 5003))
    assert [estimate.reason for estimate in estimates[-2:]] == [
        "a is marked bad by its source",
        "a is stale: it has not been read lately",
    ]


def test_samples_without_a_time_rise_whatever_the_clock_does(site):
    clock, times = StillClock(), []

    @settings(max_examples=10)
    @given(st.lists(st.tuples(st.sampled_from([0, 0, 1, 30]), st.sampled_from([0, 0, -1, -3600, 50])), max_size=8))
    def check(moves):
        async def scenario(live):
            for elapsed, stepped in moves:
                clock.advance(elapsed)
                clock.wall += stepped * SECOND
                answer = await live.submit("north", [sample(20), sample(20)], "plc")
                times.extend(estimate.time for estimate in answer.estimates)
                assert current_value(live)[1] == "good"

        run(site, scenario, clock)
        assert times == sorted(set(times))

    check()


def test_after_the_clock_steps_back_time_goes_on_and_the_operator_is_told(site):
    async def scenario(live):
        await live.submit("north", [sample(20)], "plc")
        live.clock.wall -= 3600 * SECOND
        live.clock.advance(30)
        assert (await live.submit("north", [sample(20)], "plc")).estimates[0].time == at(28.5)
        await eventually(lambda: [advisory.key for advisory in live.current("north").advisories] == ["notice:clock"])
        live.clock.wall += 3600 * SECOND
        assert (await live.submit("north", [sample(20)], "plc")).estimates[0].time == at(30)
        await eventually(lambda: not live.current("north").advisories[0].active)

    run(site, scenario)
    assert site.verify().ok


def test_silence_ends_a_shelving_and_withdraws_advice_with_one_tick_each(tmp_path):
    data = site_data(type="GrainDryer", advice={"temperature": "b", "heat": "c"})
    data["limits"] = {"Oats": LIMITS["Oats"] | {"temperature": {"unit": "degC", "max": 60}}}

    async def scenario(live):
        def advisory():
            return live.state("north").rules.open_advisories["too-wet"]

        await live.submit("north", [sample(80, second) for second in range(-1800, 1, 30)], "plc")
        assert advisory().action
        live.clock.advance(100)
        assert live.current("north").advisories[0].action is None
        await eventually(lambda: advisory().action is None)
        await live.record(
            "north",
            "mari",
            lambda run, now: shelve_entries(
                run.engine.state.rules.open_advisories, "too-wet", "1h", now, "mari", "seen"
            ),
        )
        assert advisory().state == "shelved"
        live.clock.advance(3600)
        await eventually(lambda: advisory().state == "unacknowledged")
        live.clock.advance(3600)
        await asyncio.sleep(0.3)

    with make_site(tmp_path, LINE, data=data) as site:
        run(site, scenario)
        assert len(entries_of(site, "tick")) == 2
        assert site.verify().ok


def test_what_other_processes_write_is_taken_up(tmp_path, database):
    async def scenario(live):
        async def value(seconds):
            (estimate,) = (await live.submit("north", [sample(20, seconds)], "plc")).estimates
            return estimate.value or estimate.reason

        assert await value(-300) == 12
        dryframe(tmp_path, "sensor", "north", "a", "out-of-service", "--by", "mari", "--reason", "cable cut")
        assert "already" in dryframe(tmp_path, "sensor", "north", "a", "out-of-service").out
        assert await value(-270) == "a is out of service"
        dryframe(tmp_path, "sensor", "north", "a", "replaced", "--by", "jaan")
        dryframe(tmp_path, "invalidate", "north", "--from", at(-245), "--to", at(-235), "--reason", "cleaning")
        assert await value(-240) == "the period is marked invalid"
        dryframe(tmp_path, "batch", "north", "B7", "--material", "peas")
        assert await value(-210) == 12
        assert [(estimate.batch, estimate.material) for estimate in live.current("north").estimates] == [("B7", "Peas")]
        other.register([registrable(frame_data("line", 30), "line")], activate=True)
        assert await value(-180) == 30  # the very next sample
        other.retire("line")
        await eventually(lambda: current_value(live)[1] == "bad")

    with make_site(tmp_path, LINE, database=database) as site, Site(tmp_path) as other:
        run(site, scenario)
        assert [stored.link.actor for stored in entries_of(site, "sensor")] == ["mari", "jaan"]
        assert site.verify().recomputed == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("sensor", "north", "aa", "replaced"), "no signal called aa"),
        (("sensor", "south", "a", "replaced"), "no dryer called south"),
        (("batch", "north", "7", "--material", "Oates"), "did you mean Oats"),
        (("batch", "north", " "), "no name"),
        (("invalidate", "north", "--from", "2024-03-05", "--to", "2024-03-04", "--reason", "x"), "ends before"),
        (("invalidate", "north", "--from", "2024-03-05", "--to", "2224-03-04", "--reason", "x"), "over a day"),
    ],
)
def test_a_wrong_note_is_refused(site, tmp_path, words, message):
    assert message in dryframe(tmp_path, *words, status=2).err


def test_an_edit_of_the_site_file_is_taken_up_and_an_invalid_one_is_not(site, tmp_path):
    async def scenario(live):
        def notices():
            return [advisory.message for advisory in live.current("north").advisories if advisory.active]

        write_yaml(tmp_path / "site.yaml", site_data(period="soon"))
        await eventually(notices)
        assert "dryers.north.period" in notices()[0]
        assert (await live.submit("north", [sample(20)], "plc")).estimates[0].value == 12
        data = site_data()
        data["dryers"]["south"] = site_data()["dryers"]["north"]
        write_yaml(tmp_path / "site.yaml", data)
        await eventually(lambda: live.owns("south") and not notices())
        assert (await live.submit("south", [sample(30)], "plc")).estimates[0].value == 13

    run(site, scenario)


def test_nothing_is_published_while_the_commit_waits(site, tmp_path, monkeypatch):
    monkeypatch.setattr(request_queue, "PATIENCE", 0.2)

    async def scenario(live):
        with closing(sqlite3.connect(tmp_path / "site.db")) as other, live.subscribe() as updates:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(Unavailable, match="may or may not be recorded"):
                await live.submit("north", [sample(20, 0)], "plc")
            assert current_value(live)[1] == "bad"
            other.rollback()
            assert (await anext(updates)).estimates == list(site.estimates())
        monkeypatch.undo()
        assert (await live.submit("north", [sample(20, 0)], "plc")).estimates[0].id == 1

    run(site, scenario)


def test_watching_in_fast_time_sees_a_value_come_and_go(site):
    async def scenario(live):
        statuses = []
        async for current in live.watch("north"):
            statuses.append(current.status)
            if current.status == "waiting":
                await live.submit("north", [sample(20)], "plc")
            elif current.status == "stale":
                return statuses
        return None

    assert run(site, scenario, FastClock(START, 200)) == ["waiting", "fresh", "stale"]


def test_a_second_server_waits_and_continues_where_the_first_stopped(tmp_path, database):
    async def main():
        first = site.live(StillClock())
        await first.__aenter__()
        answer = await first.submit("north", [sample(20, 0)], "plc")
        async with other.live(StillClock()) as second:
            assert current_value(second) == (None, "bad", "another server owns the dryer")
            with pytest.raises(Standby):
                await second.submit("north", [sample(20, 30)], "plc")
            await first.__aexit__()
            await eventually(lambda: second.owns("north"))
            assert await second.submit("north", [sample(20, 0)], "plc") == answer
            assert (await second.submit("north", [sample(20, 30)], "plc")).estimates[0].id == 2

    with make_site(tmp_path, LINE, database=database) as site, Site(tmp_path) as other:
        asyncio.run(main())


def counting_job(site, progress, upto):
    """A job for the worker that reports progress."""
    for done in range(upto):
        progress(done, upto)
    return site.by, site.plan("north").period


def test_the_worker_reports_progress_and_outlives_a_refusal_and_its_own_end(site):
    async def scenario(live):
        reports = []
        result = await live.worker.run(counting_job, by="mari", progress=lambda *report: reports.append(report), upto=2)
        assert (result, reports) == (("mari", 30 * SECOND), [(0, 2), (1, 2)])
        with pytest.raises(Refused, match="no estimate 5"):
            await live.worker.run(Site.trace, 5, by="mari")
        begun = asyncio.Event()
        long = asyncio.create_task(
            live.worker.run(counting_job, by="mari", progress=lambda *_: begun.set(), upto=10**9)
        )
        await begun.wait()
        long.cancel()
        assert await live.worker.run(Site.head, by="mari") == site.head()

    run(site, scenario)
