"""Why an estimate moved. The expected parts are worked out by hand from small frames."""

from datetime import timedelta

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dryframe.engine.audit.movement import explanation
from dryframe.engine.runs.recording import record
from dryframe.kb.entries import LabResult, Samples
from dryframe.kb.registry.documents import registrable
from dryframe.ontology.refusal import Refused
from tests.engine.models.examples import CORRECTION, EXAMPLES, SAMPLES, SECOND_BATCH
from tests.engine.recurrent import curves
from tests.support.plant import SECOND, START, block, dryframe, frame_data, make_site, replayed

BOTH = {"a": [0, 100], "b": [0, 100]}


def linear(*weights, bias=10.0):
    return [{"activation": "linear", "weights": [[weight] for weight in weights], "biases": [bias]}]


def steps(*levels, count=100):
    """Readings that take each level from the row that comes before it: a level, then a row and a level, and so on."""
    readings = np.full(count, levels[0], float)
    for row, level in zip(levels[1::2], levels[2::2], strict=True):
        readings[row:] = level
    return readings


def parts(site, estimates, first, last):
    moved = site.movement(estimates[last].id, estimates[first].time)
    assert moved.change == estimates[last].value - estimates[first].value
    return {part.name or part.cause: part.added for part in moved.parts if abs(part.added) > 1e-9}


def explained(folder, frames, a, b, first=0, last=-1, lab=(), spans=None, **dryer):
    with make_site(folder, *frames, **dryer) as site:
        return parts(site, replayed(site, block(a, b, steps(0, count=len(a)), spans=spans), lab), first, last)


def test_each_signal_adds_its_weight_times_its_move(tmp_path):
    frame = frame_data("f", inputs=BOTH, layers=linear(0.1, -0.05))
    assert explained(tmp_path, [frame], steps(20, 30, 25), steps(40, 60, 60)) == pytest.approx({"a": 0.5, "b": -1})


def test_two_signals_share_what_they_do_together(tmp_path):
    frame = frame_data("f", inputs=BOTH, computed=[{"name": "both", "formula": "a * b"}], layers=linear(0, 0, 0.01))
    shapley = {"a": 0.01 * (30 - 20) * (40 + 60) / 2, "b": 0.01 * (60 - 40) * (20 + 30) / 2}
    assert explained(tmp_path, [frame], steps(20, 30, 30), steps(40, 60, 60)) == pytest.approx(shapley)


@pytest.mark.parametrize("formula", ["a", "a - b"])
def test_a_step_from_before_the_period_that_arrives_within_it_is_its_signals(tmp_path, formula):
    late = [{"name": "late", "formula": formula, "delay": "20min"}]
    frame = frame_data("f", inputs=BOTH, computed=late, layers=linear(0, 0, 0.1))
    history = block(steps(20, 30, 25), steps(10), steps(0))
    with make_site(tmp_path, frame) as site:
        estimates = replayed(site, [history.cut(row, row + 10) for row in range(0, 100, 10)])
        assert parts(site, estimates, 50, -1) == pytest.approx({"a": 0.5})


def test_an_integral_is_times_but_for_what_its_signal_changed(tmp_path):
    frame = frame_data("f", computed=[{"name": "heat", "formula": "a", "integral": True}], layers=linear(0, -0.001))
    # 40 min at 20, and 10 more for the last 20 min, and for half of the 30 s in which it rose.
    expected = {"time": -0.001 * 20 * 40, "a": -0.001 * 10 * 20.25}
    assert explained(tmp_path, [frame], steps(20, 50, 30), steps(0), 10, 90) == pytest.approx(expected)


def test_a_new_batch_is_a_part_of_its_own_where_the_frame_follows_batches(tmp_path):
    frame = frame_data("f", computed=[{"name": "age", "formula": "batch_age"}], layers=linear(0, -0.1))
    spans = [(0, None, "one"), (61, None, "two")]
    assert explained(tmp_path, [frame], steps(20), steps(0), 0, 81, spans=spans) == pytest.approx(
        {"time": -4, "batch": 3}
    )


def test_the_labs_part_is_the_change_in_the_correction(tmp_path):
    lab = [LabResult("moisture", START + 600 * SECOND, START + 900 * SECOND, 12.4)]
    with make_site(tmp_path, frame_data("f", slope=0.1, correction=CORRECTION)) as site:
        estimates = replayed(site, block(steps(20, 60, 25), steps(0), steps(0)), lab)
        assert 12.6 < estimates[-1].value < 12.9
        assert parts(site, estimates, 0, -1) == pytest.approx({"a": 0.5, "lab": estimates[-1].value - 12.5})


def test_a_fallback_and_back(tmp_path):
    frames = [frame_data("main", slope=0.1), frame_data("spare", 9.0, {"b": [0, 100]}, 0.1, priority=-1)]
    a, b = steps(20, 10, 22, 30, np.nan, 70, 22, 80, 23), steps(40, 50, 45)
    # At the switches: 13 − 12.2, and then 12.2 − 13.5.
    assert explained(tmp_path, frames, a, b) == pytest.approx({"a": 0.3, "b": 0.5, "frame": -0.5})


def test_a_frame_put_in_service_on_a_live_dryer(tmp_path):
    history = block(steps(20, 10, 22, 80, 23), steps(0), steps(0))
    with make_site(tmp_path, frame_data("f", slope=0.1)) as site:
        record(site.store, "north", "ppcs", lambda _: [Samples(block=history.cut(0, 50))])
        site.register([registrable(frame_data("f", slope=0.2), "f")], activate=True)
        record(site.store, "north", "ppcs", lambda _: [Samples(block=history.cut(50, 100))])
        assert parts(site, list(site.estimates()), 0, -1) == pytest.approx({"a": 0.2 + 0.2, "frame": 2.2})


def test_a_recurrent_frame_dries_with_time_and_faster_in_hotter_air(tmp_path):
    def run(name, air, *lab):
        frame = curves.drying(errors=curves.ERRORS)
        results = [
            LabResult("moisture", time, time, float(value)) for time, value in [(START, curves.first_order(0)), *lab]
        ]
        with make_site(tmp_path / name, frame, outputs={"moisture": curves.OUTPUTS["moisture"]}) as site:
            estimates = replayed(site, block(air, steps(0), steps(0)), results)
            return estimates[-1].value, estimates[20].value, parts(site, estimates, 20, -1)

    steady, start, alone = run("steady", steps(60))
    hotter, *_ = run("hotter", steps(60, 40, 64))
    sampled, _, with_all = run("sampled", steps(60, 40, 64), (START + 1800 * SECOND, curves.first_order(0.5) + 1))
    assert hotter < steady < start
    assert alone == pytest.approx({"time": steady - start})
    assert with_all == pytest.approx({"time": steady - start, "a": hotter - steady, "lab": sampled - hotter})


@pytest.fixture(scope="module", params=["static", "trees-beside-a-network", "recurrent"])
def ragged(request, tmp_path_factory):
    """A site, and its values over a history with missing readings, silences, fallbacks, two batches and lab results."""
    example = EXAMPLES[request.param]
    history = example.history(np.random.default_rng(1), ragged=True)
    lab = [result for row in (0, 40, 90, 150, SECOND_BATCH, 310) for result in example.results(history, row, 5, 0.1)]
    with make_site(tmp_path_factory.mktemp("ragged"), *example.frames, data=example.site) as site:
        estimates = replayed(site, [history.cut(row, row + 60) for row in range(0, SAMPLES, 60)], lab)
        yield site, [row for row in estimates if row.output == example.last_output and row.value is not None]


@settings(max_examples=12, phases=[Phase.generate])
@given(ends=st.tuples(st.floats(0, 1), st.floats(0, 1)))
def test_the_parts_add_up(ragged, ends):
    site, estimates = ragged
    earlier, later = (estimates[round(end * (len(estimates) - 1))] for end in sorted(ends))
    moved = site.movement(later.id, earlier.time)
    assert (moved.earlier_id, moved.change) == (earlier.id, later.value - earlier.value)
    assert sum(part.added for part in moved.parts) == pytest.approx(moved.change, abs=1e-12)


def test_times_with_no_value_and_other_mistakes(tmp_path, monkeypatch):
    with make_site(tmp_path, frame_data("f", slope=0.1)) as site:
        estimates = replayed(site, block(steps(20, 10, np.nan, 20, 25, 90, 30), steps(0), steps(0)))
        last = estimates[-1].id
        assert site.movement(last, estimates[15].time).earlier_id == estimates[20].id
        assert site.movement(last, estimates[5].time + timedelta(seconds=29)).earlier_id == estimates[5].id
        assert site.movement(last, timedelta(days=99_999)).earlier_id == estimates[0].id
        assert site.movement(last, timedelta(0)).parts == []
        monkeypatch.setattr(explanation, "MOST_SAMPLES", 50)
        for estimate, since, message in [
            (estimates[15].id, timedelta(hours=1), "has no value"),
            (estimates[5].id, estimates[6].time, "give a time before that"),
            (10**9, timedelta(hours=1), "no estimate"),
            (last, timedelta(hours=1), "over 50 rows of readings"),
        ]:
            with pytest.raises(Refused, match=message):
                site.movement(estimate, since)


def test_trace_says_why(tmp_path):
    with make_site(tmp_path, frame_data("f", inputs=BOTH, layers=linear(0.1, -0.05))) as site:
        last = replayed(site, block(steps(20, 30, 25), steps(40, 60, 60), steps(0)))[-1].id
    assert "it has moved by -0.5" in dryframe(tmp_path, "trace", last, "--since", "45min").out
    moved = dryframe(tmp_path, "trace", last, "--since", "2024-03-04 08:20", "--json").json()["movement"]
    assert moved["parts"] == [{"cause": "signal", "name": "b", "added": pytest.approx(-1)}]
    assert "not a time" in dryframe(tmp_path, "trace", last, "--since", "lunch", status=2).err
