"""Advisories, evaluation and adaptation give the same after archiving."""

import shutil

import msgspec
import numpy as np
import pytest

from dryframe.engine import Site
from dryframe.kb.advisory import Action, Evidence
from dryframe.kb.entries import Acknowledge, Notice, Samples
from dryframe.kb.journal.faults import Altered, MissingArchive
from tests.engine.analysis.evaluation.live_plant import at, feed
from tests.engine.audit.test_archive import sql
from tests.engine.inference.rules.drum_site import drum, record_live, samples, time_of
from tests.engine.training.test_adaptation import ADAPTED, TRAINED, synthetic_plant
from tests.support.plant import make_site

SUMMARIES = "SELECT count(*) FROM events WHERE detail LIKE '[%'"


@pytest.fixture(autouse=True)
def short_reach(monkeypatch):
    monkeypatch.setattr("dryframe.engine.runs.run._CHECKPOINT_AFTER", 25)
    monkeypatch.setattr("dryframe.engine.audit.archive.REACH", 20)


def with_advisories(folder, database=None):
    """Three hot and wet spells of 20 minutes, an acknowledgement and a sized move that expires, and then calm."""
    site = drum(folder, database=database)
    upset = np.tile(np.repeat([False, True], 40), 4) & (np.arange(320) < 240)
    whole = samples(np.where(upset, 13, 10).tolist(), np.where(upset, 70, 40).tolist()).block
    entries = [Samples(block=whole.cut(row, row + 5)) for row in range(0, 320, 5)]
    move = {"action": Action(setpoint="b", direction="up", size=2.5e-5, unit="degC"), "evidence": (Evidence("b", 1.0),)}
    for place, minute in ((4, 10), (2, 5)):
        words = {"name": "move", "severity": "low", "message": 'Raise "b" by 25 µK.'}
        entries.insert(place, Notice(time=time_of(minute), expires=time_of(minute + 3), **words, **move))
    entries.insert(14, Acknowledge(time=time_of(30), key="too-hot", by="shift-a"))
    for entry in entries:
        record_live(site, entry)
    return site


def without_archives(site):
    report = msgspec.to_builtins(site.report("north", start=at(300), end=at(319), now=at(999)), enc_hook=repr)
    return site.advisories(), sql(site, "SELECT * FROM advisories ORDER BY entry, position"), report["accounts"]


def test_old_advisories_leave_summaries_and_read_the_same(tmp_path, database):
    with with_advisories(tmp_path, database) as site:

        def all_that_is_read():
            report = site.report("north", now=at(999)).accounts[0].advisories
            return site.advisory_history(), report, site.trace(41), without_archives(site)

        before, head = all_that_is_read(), site.head()
        assert [change.change for change in before[0] if change.advisory.key == "too-hot"].count("raised") == 3
        assert before[2].events[0].detail["advisory"]["evidence"]
        site.archive(at(265))
        assert sql(site, SUMMARIES)[0][0] >= 9
        assert all_that_is_read() == before
        assert site.verify(head).faults == []
        shutil.rmtree(tmp_path / "archives")
        assert without_archives(site) == before[-1]
        with pytest.raises(MissingArchive):
            site.advisory_history()


def test_verify_names_an_altered_summary(tmp_path):
    with with_advisories(tmp_path) as site:
        site.archive(at(265))
        sql(site, "UPDATE events SET detail = replace(detail, 'critical', 'low') WHERE detail LIKE '[%'")
        assert "is not as it was archived" in site.verify().faults[0]
        with pytest.raises(Altered, match="is not as it was archived"):
            site.advisory_history()


def test_a_report_names_a_summary_that_cannot_be_read(tmp_path):
    with with_advisories(tmp_path) as site:
        site.archive(at(265))
        sql(site, "UPDATE events SET detail = replace(detail, 'critical', 'cqitical') WHERE detail LIKE '[%'")
        with pytest.raises(Altered, match=r"advisory too-hot .* cannot be read"):
            site.report("north", start=at(300), end=at(319))
        assert not site.verify().ok


def test_evaluate_and_adapt_give_the_same_across_archives_or_name_the_missing_one(tmp_path):
    history, lab = synthetic_plant()
    with make_site(tmp_path / "whole") as site:
        site.train("north", [history.cut(0, TRAINED)], lab[: TRAINED // 20], inputs=["a", "b"], activate=True)
        for start in range(TRAINED, ADAPTED, 300):
            feed(site, start, start + 300, lab, history)
    with Site(shutil.copytree(tmp_path / "whole", tmp_path / "archived"), by="engineer") as site:
        assert [site.archive(at(sample)).moved for sample in (2100, 3000)] == [600, 900]
        (folder := tmp_path / "archived" / "archives").rename(tmp_path / "away")
        for analysis in (site.evaluate, site.adapt):
            with pytest.raises(MissingArchive):
                analysis("north")
        (tmp_path / "away").rename(folder)
    outcomes = []
    for name in ("whole", "archived"):
        with Site(tmp_path / name, by="engineer") as site:
            scored, adapted = site.evaluate("north").results(), site.adapt("north")
            outcomes.append((scored, adapted.ranges, site.show(adapted.frames[0].id).layers))
    assert len(outcomes[0][0]) == sum(TRAINED <= (row.time - history.time[0]) / 30e6 < ADAPTED for row in lab)
    assert outcomes[0] == outcomes[1]
