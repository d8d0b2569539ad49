"""The engine's sentences and the rules' conditions, as pages say them."""

import ast
from pathlib import Path

import pytest

from dryframe.adapters.console.auditor.trace import CONDITION_LABELS
from dryframe.adapters.console.plain_words import plain
from dryframe.adapters.console.rule_words import advice_words, advisory_title, condition_words, evidence_words
from dryframe.engine.inference.quality import CONDITIONS
from dryframe.kb.advisory import Action, Evidence
from dryframe.kb.reasons import Code
from dryframe.kb.schema import yaml_text
from dryframe.kb.schema.rule import RuleTrend
from tests.support.browser import unplain_words

ROOT = Path(__file__).parents[3]


def spaced(text):
    return text.replace("\N{NO-BREAK SPACE}", " ")


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (
            "fan 30.09741234 m³/h is above 28.0 (trained range of drum-moisture-from-fan-and-2-more-aafe)",
            "fan is 30.1 m³/h, above 28 m³/h (the end of the trained range of "
            "drum-moisture from fan and 2 more signals)",
        ),
        (
            "a 31.00412 °C is above 31.001 (not a valid reading)",
            "a is 31.004 °C, above 31.001 °C (not a valid reading)",
        ),
        ("a jumped to 90.5 °C, by more than 20.0", "a jumped to 90.5 °C, by more than 20 °C"),
        ("Hold. From drum-control@dc54aa00ff12.", "Hold. This comes from the frame drum-control."),
        ("m-without-air_temp-fan ranks higher", "m without air_temp and fan ranks higher"),
        (
            "It is held: the data do not pin down the gain from steam to moisture, which lies between -0.4 and 0.12.",
            "It is held: the history does not show clearly enough how much steam changes moisture.",
        ),
        ("Expect moisture at 4.063 % instead of 3.869 %.", "Expect moisture at 4.06 % instead of 3.87 %."),
        ("the batch has run for over 819min, longer than", "the batch has run for over 13 h 39 min, longer than"),
        ("stale: no readings have come for 90s", "no readings have come for 90 s"),
        ("needs advice.temperature", "needs the site's settings to say which signal is the temperature"),
        ("It is overdue. Take a sample.", "It is overdue. Take a lab sample."),
        (
            "Entry 4 cannot be read: verify the journal (`dryframe verify`).",
            "Entry 4 cannot be read: verify the journal.",
        ),
        ("If the clock is right, run `dryframe rewind`.", "If the clock is right, tell the administrator."),
    ],
)
def test_a_sentence_is_reworded(stored, shown):
    assert plain(stored) == shown


@pytest.mark.parametrize(
    "text",
    [
        "Send two samples to the lab.",
        "use one of net@0123456789ab, net@ba9876543210.",
        "TT101.23456 at 10.20.30.41 failed at 08:00:01.123456, in release 0.1.0.",
        "moisture is on record as 14.2345, not 14.2346",
        "It is 0.0001234 kg, of 123456 kg.",
    ],
)
def test_what_rewording_would_falsify_stays(text):
    assert plain(text) == text


def test_no_message_of_the_engine_sends_a_reader_to_a_command():
    messages = [
        "".join(part.value if isinstance(part, ast.Constant) else "X" for part in getattr(node, "values", [node]))
        for path in (*ROOT.glob("engine/**/*.py"), *ROOT.glob("kb/**/*.py"))
        if "`dryframe " in (source := path.read_text(encoding="utf-8"))
        for parent in ast.walk(ast.parse(source))
        for node in ast.iter_child_nodes(parent)
        if isinstance(node, ast.JoinedStr | ast.Constant) and not isinstance(parent, ast.JoinedStr | ast.Expr)
        if isinstance(node, ast.JoinedStr) or isinstance(node.value, str)
    ]
    commanding = [message for message in messages if "`dryframe " in message]
    assert len(commanding) > 20
    assert [message for message in commanding if "`dryframe " in plain(message)] == []


def test_every_reason_shipped_rule_and_condition_of_quality_has_plain_words():
    rules = yaml_text.read(ROOT / "kb/schema/shipped/rules.yaml")
    texts = [plain(code.value) for code in Code]
    texts += [condition_words(rule[key]) for rule in rules for key in ("when", "until") if key in rule]
    texts += [plain(rule["advise"]["message"]).replace(".", " ") for rule in rules]
    assert [fault for text in texts for fault in unplain_words(text)] == []
    assert CONDITION_LABELS.keys() == CONDITIONS.keys()


@pytest.mark.parametrize(
    ("formula", "key", "words"),
    [
        ("signal.failed", "sensor-failed:fan", "fan gives no usable reading"),
        ("signal.failed", "", "a signal gives no usable reading"),
        (
            "variable <= variable.threshold - abs(variable.threshold) / 100",
            "above-limit:fan",
            "fan is at most its limit minus 1 % of the size of its limit",
        ),
        ("a > b.max", "", "a is above the maximum for b"),
        ("moisture > moisture.max", "too-wet", "moisture is above its maximum"),
        (
            "too_wet and (a < 1 or not b.good)",
            "",
            "“too wet” holds and (a is below 1 or it is not so that the estimate of b is good)",
        ),
        ("(a + b) * 2 >= max(c, 3)", "", "(a plus b) times 2 is at least the greatest of c and 3"),
    ],
)
def test_a_condition_is_said_in_words(formula, key, words):
    assert condition_words(formula, key) == words


def test_a_trend_is_described_and_not_named():
    trends = [RuleTrend(name="m", mean="moisture", over="circulation"), RuleTrend(name="s", slope="fan", over="90min")]
    assert spaced(condition_words("m < 14 and s > 2", trends=trends)) == (
        "the mean of moisture over one circulation is below 14 and the hourly change of fan over 1 h 30 min is above 2"
    )


def test_evidence_advice_and_keys_are_said_in_words():
    evidence = [Evidence("signal", 120.04321, "°C"), Evidence("signal.outside", 1.0)]
    assert spaced(evidence_words(evidence, "outside-range:a")) == "a was 120 °C"
    for size, to, words in [
        (0.5974, 30.0974, "by 0.6 m³/h, to 30.1 m³/h"),
        (0.0312, 1013.4312, "by 0.03 m³/h, to 1013.43 m³/h"),
        (25.4, None, "by 25 m³/h"),
    ]:
        action = Action(setpoint="fan", direction="up", size=size, unit="m³/h", to=to)
        assert spaced(advice_words(action)) == f"raise fan {words}"
    assert [*map(advisory_title, ("sensor-failed:TT-1", "notice:move.fan"))] == ["Sensor failed: TT-1", "Move: fan"]
    assert advisory_title("notice:infeasible") == "No allowed move meets the limits"


@pytest.mark.parametrize(
    "text",
    ["rule a@dc54aa00ff12", "signal.failed = 1", "to 30.0974 m³/h", "the next sample", "add --lab", "run `x`"],
)
def test_the_check_of_pages_finds_each_kind(text):
    assert len(unplain_words(text)) == 1
    assert not unplain_words("A lab sample gave 14.235 % of 123456 kg at 127.0.0.1, on 2024-03-04 08:00:01.")
