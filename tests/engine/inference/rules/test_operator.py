"""Advisories as people and reporting tools meet them."""

import sqlite3
from contextlib import closing

import pytest
import yaml
from sqlalchemy import text

from dryframe.kb.advisory import Action
from dryframe.kb.entries import Acknowledge, Lab, Notice, NoticeEnd, Shelve, Tick
from tests.engine.inference.rules.drum_site import (
    GRADE,
    change_kinds,
    drum,
    record_live,
    result,
    rule,
    samples,
    time_of,
    transitions,
)
from tests.support.plant import SECOND, START, dryframe, replayed, write_yaml
from tests.support.server import StillClock, served


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with drum(tmp_path_factory.mktemp("drum")) as site:
        yield site


def states(site, *entries):
    return [
        (at, transition.change, transition.advisory.state) for at, transition in transitions(site, "too-hot", *entries)
    ]


def hot(first, count=1):
    return samples([10] * count, 70, first=first)


def cool(first, count=11):
    return samples([10] * count, first=first)


def acknowledged(at):
    return Acknowledge(time=time_of(at), key="too-hot", by="operator")


def shelved(at, until):
    return Shelve(time=time_of(at), key="too-hot", until=until and time_of(until), by="operator")


def test_an_advisory_is_over_once_it_is_both_cleared_and_acknowledged(site):
    assert states(site, hot(0), acknowledged(0.5), acknowledged(0.6), cool(1)) == [
        (0, "raised", "unacknowledged"),
        (0.5, "acknowledged", "acknowledged"),
        (11, "cleared", "normal"),
    ]
    assert states(site, hot(0), cool(1), acknowledged(12))[1:] == [
        (11, "cleared", "returned"),
        (12, "acknowledged", "normal"),
    ]


def test_a_shelved_advisory_is_followed_in_silence_and_comes_back(site):
    log = hot(0), acknowledged(0.2), shelved(0.5, 20.5), cool(1), hot(12, 20)
    assert states(site, *log)[2:] == [
        (0.5, "shelved", "shelved"),
        (11, "cleared", "shelved"),
        (12, "raised", "shelved"),
        (20.5, "unshelved", "unacknowledged"),
    ]
    assert [transition.advisory.action is not None for _, transition in transitions(site, "too-hot", *log)[2:]] == [
        False,
        False,
        False,
        True,
    ]
    assert states(site, hot(0), shelved(0.5, 20), cool(1), Tick(time=time_of(25)))[-1] == (20, "unshelved", "normal")


def test_a_notice_is_raised_once_and_ends_or_expires(site):
    disk = Notice(time=time_of(1), name="disk", severity="high", message="The disk is nearly full.")
    ending = NoticeEnd(time=time_of(2), name="disk")
    assert change_kinds(site, "notice:disk", disk, disk, ending, ending) == [(1, "raised"), (2, "cleared")]
    action = Action(setpoint="c", direction="up", size=2.0, unit="degC")
    move = Notice(time=time_of(0), name="move", severity="low", message="", action=action, expires=time_of(5))
    assert change_kinds(site, "notice:move", cool(0, 1), move, cool(1)) == [(0, "raised"), (5, "cleared")]
    [(_, unlimited)] = transitions(site, "notice:move", samples([10], spans=[(0, "Potato")]), move)
    assert unlimited.advisory.action is None


def test_an_operator_lists_acknowledges_and_shelves(tmp_path, database, monkeypatch):
    site = drum(tmp_path, database=database)
    assert "never run live" in dryframe(tmp_path, "acknowledge", "north", "--all", status=2).err
    record_live(site, samples([13] * 6, 70), Lab(results=(result(13, 0, 5.5),)))
    listed = dryframe(tmp_path, "advisories", "--json").json()
    assert [advisory["key"] for advisory in listed] == ["too-hot", "lab:beyond-limit:moisture", "too-wet"]
    assert listed[0]["raised"] == "2024-03-04T08:00:00Z"
    assert "Advice" not in dryframe(tmp_path, "advisories", "north").out  # the samples stopped long ago
    with monkeypatch.context() as patch:
        patch.setattr("dryframe.engine.runs.advisories.present", lambda: START + 180 * SECOND)
        assert "Advice: lower c." in dryframe(tmp_path, "advisories", "north").out

    dryframe(tmp_path, "acknowledge", "north", "too-hot", "--by", "shift-a")
    dryframe(tmp_path, "shelve", "north", "too-wet", "--for", "2h", "--reason", "new feed")
    assert [advisory.state for advisory in site.advisories()] == ["acknowledged", "unacknowledged", "shelved"]
    for words, message in [
        (("acknowledge", "north", "too-hott"), "did you mean too-hot?"),
        (("acknowledge", "south", "too-hot"), "no dryer called south"),
        (("shelve", "north", "too-hot", "--for", "8d"), "up to 7d"),
        (("shelve", "north", "too-hot", "--for", "2"), "not a duration"),
        (("shelve", "north", "too-hot", "--for", "2h"), "Give a reason"),
        (("shelve", "north", "too-hot", "--for", "2h", "--reason", " "), "Give a reason"),
        (("unshelve", "north", "too-hot"), "not shelved"),
    ]:
        assert message in dryframe(tmp_path, *words, status=2).err
    dryframe(tmp_path, "unshelve", "north", "too-wet")
    dryframe(tmp_path, "acknowledge", "north", "--all")
    assert {advisory.state for advisory in site.advisories()} == {"acknowledged"}
    assert "new feed" in dryframe(tmp_path, "advisories", "--history").out

    with site.store.reading() as journal:
        query = "SELECT change, state, severity, setpoint, direction, actor FROM advisories WHERE key = 'too-hot'"
        assert [tuple(row) for row in journal.connection.execute(text(f"{query} ORDER BY entry"))] == [
            ("raised", "unacknowledged", "critical", "c", "down", "ppcs"),
            ("acknowledged", "acknowledged", "critical", "c", "down", "shift-a"),
        ]
    dryframe(tmp_path, "verify")
    site.close()


def test_a_ppcs_whose_moisture_hovers_at_the_limit_is_told_once(tmp_path):
    site, clock, told = drum(tmp_path), StillClock(), []
    with served(site, clock) as client:
        for sample in range(40):
            answer = client.post({"signals": {"a": 12.1 - 0.2 * (sample % 2), "b": 40, "c": 80}}).json()
            told += [(advisory["key"], advisory["raised"]) for advisory in answer["advisories"]]
            clock.advance(30)
    assert set(told) == {("too-wet", "2024-03-04T08:02:00Z")}
    assert [advisory.change for advisory in site.advisory_history() if advisory.change != "updated"] == ["raised"]


def test_trace_shows_the_chain_that_stood_at_the_time(tmp_path, monkeypatch):
    site = drum(tmp_path, rule("burning", "when: too_hot and moisture < 9"))
    estimates = replayed(site, samples([10, 10, 8.5, 8.5, 10], [40, 70, 70, 70, 70]).block)
    keys = [[advisory.key for advisory in site.trace(estimate.id).advisories] for estimate in estimates]
    assert keys == [[], ["too-hot"], ["too-hot", "burning"], ["too-hot", "burning"], ["too-hot"]]
    with monkeypatch.context() as later_release:
        later_release.setattr("dryframe.engine.audit.trace.SEMANTICS", 99)
        assert [[advisory.key for advisory in site.trace(estimate.id).advisories] for estimate in estimates] == keys
    message = dryframe(tmp_path, "trace", estimates[3].id).out
    assert "too_hot is true by too-hot@" in message
    assert "with temperature 70 °C, temperature.max 60 °C" in message
    assert "too_hot and moisture < 9" in dryframe(tmp_path, "export", estimates[3].id).out


def test_verify_finds_an_altered_advisory(tmp_path):
    site = drum(tmp_path)
    assert site.estimate("north", [hot(0).block]).advisories == {"too-hot": 1}
    site.close()
    with closing(sqlite3.connect(tmp_path / "site.db")) as connection, connection:
        connection.execute("UPDATE events SET detail = replace(detail, 'critical', 'low')")
    assert "advisory event on too-hot" in dryframe(tmp_path, "verify", status=1).err


def test_a_change_of_knowledge_ends_only_what_it_touches(tmp_path):
    site = drum(tmp_path)
    record_live(site, samples([13] * 6, 70))
    site.retire("too-hot")
    record_live(site, samples([13], 70, first=6))
    assert {advisory.key: advisory.state for advisory in site.advisories()} == {
        "too-wet": "unacknowledged",
        "too-hot": "returned",
    }
    data = yaml.safe_load((tmp_path / "site.yaml").read_text())
    write_yaml(tmp_path / "site.yaml", data | {"limits": {"Oats": {"moisture": GRADE | {"max": 14}}}})
    site.sync()
    record_live(site, samples([13] * 21, first=7))
    assert not any(advisory.active for advisory in site.advisories())
    assert site.verify().ok
