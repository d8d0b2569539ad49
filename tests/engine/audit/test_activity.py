"""The one log of what people did."""

from datetime import UTC, datetime

from tests.engine.audit_scenario import live
from tests.support.plant import block, dryframe, frame_data, make_site, site_data
from tests.support.server import at

SIGNALS = site_data()["dryers"]["north"]["signals"] | {"c": {"unit": "degC", "lab": "8h"}}


def test_each_act_has_its_person_and_time_and_is_found_by_its_words(tmp_path, database):
    with make_site(tmp_path, frame_data("main"), signals=SIGNALS, database=database) as site:
        ana, kim = site.acting_as("ana"), site.acting_as("kim")
        live(site, block([1] * 5, [None] * 5, [None] * 5))
        began = datetime.now(UTC)
        ana.enter_lab("north", at(30), {"c": 75.0})
        kim.correct_lab("north", at(30), {"c": 57.0}, reason="digits swapped")
        kim.void_lab("north", at(30), reason="spilt")
        ana.acknowledge("north", "sensor-failed:b")
        ana.shelve("north", "sensor-failed:b", "2h", reason="on order")
        ana.shelve("north", "sensor-failed:b", None)
        kim.note_sensor("north", "b", "replaced")
        kim.invalidate("north", at(0), at(30), reason="cleaning")
        ana.start_batch("north", "B1", "Wheat")
        ana.undo_batch("north", "B1")
        kim.estimate("north", [block([1], [1], [1])], source="old.csv")
        ana.retire("main", reason="worn")

        acts = list(site.activity(start=began))[::-1]
        assert [(act.by, act.act, act.id.partition("@")[0]) for act in acts] == [
            ("ana", "lab", "c"),
            ("kim", "correct-lab", "c"),
            ("kim", "void-lab", "c"),
            ("ana", "acknowledge", "sensor-failed:b"),
            ("ana", "shelve", "sensor-failed:b"),
            ("ana", "unshelve", "sensor-failed:b"),
            ("kim", "sensor", "b"),
            ("kim", "invalid", "2024-03-04 08:00:00 to 2024-03-04 08:00:30"),
            ("ana", "batch", "B1"),
            ("ana", "batch-undo", "B1"),
            ("kim", "replay", "old.csv"),
            ("ana", "retire", "main"),
        ]
        assert began <= acts[0].time <= acts[-1].time <= datetime.now(UTC)
        (found,) = site.activity("KIM corrected 08:00:30")
        assert (found.detail, found.reason) == (
            ["from 75.0 to 57.0 °C, sampled at 2024-03-04 08:00:30"],
            "digits swapped",
        )
        assert list(site.activity(dryer="north")) == acts[-2::-1]
        said = dryframe(tmp_path, "activity", "ana", "--limit", 1).out
        assert ("worn" in said, "B1" in said, "earlier ones" in said) == (True, False, True)
