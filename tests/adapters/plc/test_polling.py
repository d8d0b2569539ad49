"""What is read from a PLC and written into it, over both protocols, one poll at a time."""

import math
from datetime import UTC, datetime

import pytest

from dryframe.adapters.simulator.plc.memory import Tag
from dryframe.engine import Site
from dryframe.ontology.refusal import Refused
from tests.adapters.plc.loopback_plc import RESULTS, LoopbackPlc, general_frame, polling, small_site, small_tags
from tests.support.plant import frame_data, write_yaml
from tests.support.server import at, until

both = pytest.mark.parametrize("protocol", ["opcua", "modbus"])


def await_written(plc, estimate):
    """Wait until the PLC has the estimate and its heartbeat."""
    until(lambda: plc["moisture.id"] == estimate.id and plc.writes[-1][0] == "heartbeat")


@both
def test_results_are_written_in_a_safe_order_with_their_status(tmp_path, protocol):
    with LoopbackPlc(protocol, small_tags()) as plc, polling(tmp_path, plc.start()) as rig:
        for tags, value, quality, status in [  # the codes are those of OPC 10000-6
            ({"a": 60.0}, 16.0, 2, 0),
            ({"a": 105.0}, 20.5, 1, 0x40930000),
            ({"a": 140.0}, math.nan, 0, 0x803C0000),
            ({"a": None}, math.nan, 0, 0x808C0000),
            ({"a": 50.0}, 15.0, 2, 0),
            ({"fan": 0}, math.nan, 0, 0x808D0000),
        ]:
            estimate = rig.poll(**tags)
            await_written(plc, estimate)
            assert plc["moisture.value"] == pytest.approx(value, nan_ok=True)
            assert (plc["moisture.quality"], plc["moisture.status"]) == (quality, status), estimate.reason
        assert plc["moisture.reason"] == "the dryer is stopped"
        assert "notice:plc-reading" not in rig.notices()
        await_written(plc, rig.poll(fan=80))
        assert rig.site.verify().ok
    held = {}
    for name, value in plc.writes:
        held[name] = value
        if held.get("moisture.quality") and name != "moisture.quality":
            assert math.isfinite(held["moisture.value"]), "a value went while its quality still said to use it"
    beats = [value for name, value in plc.writes if name == "heartbeat"]
    assert beats == sorted(set(beats))
    assert (plc["moisture.quality"], plc["moisture.status"]) == (0, 0x80310000), "a server that stops leaves bad"


@both
def test_a_plc_that_is_down_restarted_or_hanging_gives_bad_and_is_taken_up_again(tmp_path, protocol):
    with LoopbackPlc(protocol, small_tags(batch=Tag("UInt32", 7))) as plc:
        settings = plc.settings(plc={"timeout": "600ms"}, batch=plc.at["batch"])
        with polling(tmp_path, plc, settings) as rig:
            assert (rig.poll().quality, plc.writes) == ("bad", [])
            notice = until(lambda: rig.notices().get("notice:plc-reading"))
            assert "cannot be reached" in notice
            assert "refused" in notice or protocol == "modbus", "only pymodbus keeps the cause to itself"
            plc.start()
            until(lambda: rig.poll().value == 15.0)
            until(lambda: not rig.notices())
            for fail, mend in ((plc.stop, plc.start), (plc.hang, plc.wake)):
                fail()
                lost = rig.poll(a=60.0)
                assert (lost.quality, lost.value, lost.batch) == ("bad", None, "7")
                assert "stale" in lost.reason
                plc.set(**{"moisture.value": 0.0, "moisture.quality": 0})
                mend()
                until(lambda: rig.poll().value == 16.0)
                until(lambda: (plc["moisture.value"], plc["moisture.quality"]) == (16.0, 2))
            if protocol == "modbus":
                plc.stop()
                plc.start()
                assert rig.poll().quality == "good", "a connection closed between two polls costs no sample"


def test_material_codes_choose_the_frame_and_an_unknown_or_unread_one_gives_no_value(tmp_path):
    frames = [general_frame(), frame_data("peas", 30.0, material="Peas")]
    with LoopbackPlc(
        "opcua", small_tags(code=Tag("Int16", 1), batch=Tag("String", " B 7\x07"), lot=Tag("Double", 12.0))
    ) as plc:
        settings = plc.settings(material="code", codes={1: "Peas", "02": "oats"}, batch="batch", lot="lot")
        with polling(tmp_path, plc.start(), settings, frames) as rig:
            first = rig.poll()
            assert (first.material, first.batch, first.lot, first.value) == ("Peas", "B 7", "12", 30.0)
            unread = rig.poll(code=None)
            assert (unread.material, unread.value) == ("Peas", None)
            assert rig.poll(code=2).value == 15.0
            unknown = rig.poll(code=9)
            assert unknown.value is None
            assert "code 9" in unknown.reason


def test_a_plc_in_stop_answers_but_is_not_believed(tmp_path):
    with LoopbackPlc("modbus", small_tags(pulse=Tag("UInt16", 0))) as plc:
        settings = plc.settings(pulse=plc.at["pulse"])
        with polling(tmp_path, plc.start(), settings) as rig:
            qualities = [rig.poll(pulse=count).quality for count in (0, 1, 2, 2, 2, 2)]
            assert qualities == ["bad", "good", "good", "good", "bad", "bad"]
            assert "is not running" in until(lambda: rig.notices().get("notice:plc-reading"))
            assert rig.poll(pulse=3).quality == "good"


@both
def test_a_lab_result_is_taken_once_and_stays_as_a_person_left_it(tmp_path, protocol):
    tags = small_tags(lab=Tag("Float", 0.0), sampled=Tag("DateTime", datetime(1990, 1, 1, tzinfo=UTC)))
    with LoopbackPlc(protocol, tags, {}) as plc:
        settings = plc.start().settings(
            plc={"clock": "utc"}, lab={"moisture": {"value": plc.at["lab"], "time": plc.at["sampled"]}}
        )

        def on_record():
            return [(result.time, result.value, result.status) for result in rig.site.lab_results("north")]

        with polling(tmp_path, plc, settings) as rig:
            rig.poll()
            rig.poll(lab=14.3)
            rig.poll()
            assert on_record() == []
            for _ in range(3):
                rig.poll(sampled=at(-600))
            rig.poll(sampled=at(-300))  # half written: the new time, with the old value
            for _ in range(3):
                rig.poll(lab=15.1)
            assert on_record() == [(at(-600), 14.3, "stands"), (at(-300), 15.1, "stands")]
            assert rig.site.lab_results("north")[0].by == "plc:line"
            rig.site.void_lab("north", at(-300), reason="wrong dryer")
            before = on_record()
        with polling(tmp_path, plc, settings) as rig:
            for _ in range(3):
                rig.poll()
            assert on_record() == before
            for _ in range(3):
                rig.poll(lab=15.9)
            assert "on record as 15.1" in until(lambda: rig.notices().get("notice:plc-lab"))
            assert on_record() == before


def test_sampling_times_can_be_on_the_plants_own_clock(tmp_path):
    tags = small_tags(lab=Tag("Float", 14.0), sampled=Tag("DateTime", datetime(2024, 3, 4, 9, 30, tzinfo=UTC)))
    with LoopbackPlc("modbus", tags, {}) as plc:
        lab = {"moisture": {"value": plc.at["lab"], "time": plc.at["sampled"]}}
        settings = plc.start().settings(plc={"clock": "local"}, lab=lab) | {"timezone": "Europe/Tallinn"}
        with polling(tmp_path, plc, settings) as rig:
            rig.poll()
            (result,) = rig.site.lab_results("north")
            assert result.time == result.reported == datetime(2024, 3, 4, 7, 30, tzinfo=UTC)


@both
def test_a_value_that_its_tag_cannot_hold_is_bad_and_stops_the_heartbeat(tmp_path, protocol):
    with LoopbackPlc(protocol, small_tags(), RESULTS | {"moisture.value": "Int16"}) as plc:
        address = plc.at["moisture.value"]
        plc.at["moisture.value"] = (address if protocol == "modbus" else {"tag": address}) | {"scale": 0.0005}
        with polling(tmp_path, plc.start()) as rig:
            await_written(plc, rig.poll())
            assert (plc["moisture.value"], plc["moisture.quality"]) == (30000, 2)
            beat = plc["heartbeat"]
            rig.poll(a=90.0)
            until(lambda: (plc["moisture.value"], plc["moisture.quality"]) == (-32768, 0))
            rig.poll()
            assert "cannot hold" in until(lambda: rig.notices().get("notice:plc-writing"))
            assert plc["heartbeat"] == beat


def test_advisories_reach_the_plc(tmp_path):
    limits = {"Oats": {"moisture": {"unit": "percent", "basis": "wet", "max": 14}}}
    with LoopbackPlc("modbus", small_tags()) as plc:
        settings = plc.settings() | {"limits": limits}
        with polling(tmp_path, plc.start(), settings, type="BeltDryer") as rig:
            until(lambda: rig.poll(a=90.0) and rig.notices())
            ((key, message),) = rig.notices().items()
            until(lambda: plc["message"])
            assert (key, plc["advisories"], plc["alarms"]) == ("too-wet", 1, 1)
            assert message.startswith(plc["message"])


def test_a_sample_that_a_change_of_unit_overtakes_is_not_taken(tmp_path):
    with LoopbackPlc("modbus", small_tags(), {}) as plc, polling(tmp_path, plc.start()) as rig:
        live, submit = rig.client.live, rig.client.live.submit
        kelvin = {"a": {"unit": "K"}, "fan": {"unit": "percent"}}
        (tmp_path / "other").mkdir()
        write_yaml(tmp_path / "other" / "site.yaml", small_site({}, signals=kelvin))

        async def overtaken(*arguments):
            live.submit = submit
            with Site(tmp_path / "other", database=f"sqlite:///{tmp_path / 'site.db'}") as other:
                other.sync()
            while live.plan("north").signals[0].unit != "K":
                await live.refresh()
            try:
                return await submit(*arguments)
            except Refused as refusal:
                refusals.append(str(refusal))
                raise

        live.submit, refusals = overtaken, []
        rig.poll()
        assert "changed while the sample was on its way" in refusals[0]
        assert [estimate.value for estimate in rig.site.estimates(dryer="north")] == [15.0]


def test_an_edit_of_unit_and_scale_is_taken_up_as_one_and_a_wrong_edit_is_not(tmp_path):
    with LoopbackPlc("modbus", small_tags(), {}) as plc, polling(tmp_path, plc.start()) as rig:
        plc.at["a"] |= {"offset": 273.15}
        kelvin = {"a": {"unit": "K"}, "fan": {"unit": "percent"}}
        write_yaml(tmp_path / "site.yaml", small_site(plc.settings(), signals=kelvin))
        until(lambda: rig.poll() and rig.client.live.current("north").readings.get("a") == 323.15, 60)
        write_yaml(tmp_path / "site.yaml", small_site(plc.settings(["a"]), signals=kelvin))
        assert "no PLC gives fan" in until(lambda: rig.notices().get("notice:plc-settings"))
        assert rig.poll().value == pytest.approx(15.0)
        assert {round(estimate.value, 9) for estimate in rig.site.estimates(dryer="north")} == {15.0}


def test_a_sampling_date_without_a_time_of_day_is_not_taken_as_midnight(tmp_path):
    tags = small_tags(lab=Tag("Float", 14.3), sampled=Tag("String", "2024-03-04"))
    with LoopbackPlc("opcua", tags, {}) as plc:
        settings = plc.start().settings(
            plc={"clock": "utc"}, lab={"moisture": {"value": plc.at["lab"], "time": plc.at["sampled"]}}
        )
        with polling(tmp_path, plc, settings) as rig:
            for _ in range(3):
                rig.poll()
            assert rig.site.lab_results("north") == []
            for _ in range(3):
                rig.poll(sampled=" 2024-03-04 07:50 ")
            assert [result.time for result in rig.site.lab_results("north")] == [at(-600)]
