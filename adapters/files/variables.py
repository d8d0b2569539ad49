"""The variables that a reader looks for, and what a header says of one: its name, unit and moisture basis."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dryframe.adapters.files import words
from dryframe.adapters.files.notes import quoted
from dryframe.adapters.files.same_header import FILE_MARK, is_in_name
from dryframe.adapters.files.stored_layouts import StoredLayout, stored_layouts
from dryframe.adapters.files.words import key
from dryframe.kb.plan.stored import Plan, VariablePlan
from dryframe.ontology.measure import IDENTITY, Conversion, Measure
from dryframe.ontology.refusal import Refused

_DEGREES = r"(?:(?i:deg(?:rees?)?)[._ ]?|[\x80-\u024f\u0e00-\u0e7f\u2500-\u25ff\ufffd])[CF]$"  # or a garbled sign
_DEGREES += "|(?i:fahrenheit|celsius|kelvin)$"
_RATE = r"[^\W\d_]{1,3}[23²³]?/(?:h|hr|s|min|d)$"
_AFTER_WORDS = re.compile(rf"(?:, ?|\bin |\d ?(?:-|\.\.+|to) ?\d+ ?|.{{12}} )(°[CF]$|{_RATE})")  # in brackets
_TRAILING = re.compile(
    rf"(?:, *| +in +|\n|(?i:units?): +|[ _](?={_DEGREES}|{_RATE})|\s*(?=[%°º℃℉]))"
    r"((?<=[, _\n])[^\s,]{1,12}(?: [^\s,]{1,6})?|[%°º℃℉].{0,12})$"
)
_LOOKS_LIKE_UNIT = re.compile(
    r"^(?:[%°].{0,8}|[x×*]? ?(?:0[.,]0*1|1/10+|10+) ?[%°].{0,3}|[^\W\d_]{1,6}[23²³]?/[^\W\d_]{1,6}[23²³]?)$"
)
_BASES = {basis: "|".join(forms) for basis, forms in words.DATA["bases"].items()}
_BASIS_SUFFIX = re.compile(r"(?i)(?:moisture|\bmc)(?:[ _]content)?[ _]?([dw]\.?b)\.?$")
# What keyboards and wrong code pages make of a symbol. One ³ is too little to tell a code page by.
_MISTYPED = {"Â": "", "％": "%", "°c": "°C", "°f": "°F", "F°": "°F", "C°": "°C", "mł": "m³", "mі": "m³"}

LABELS = ("material", "batch", "lot")
REPORTED = -1  # the slot of a lab result's second time

# How closely a text fits, best first. From LOOSE on, the summary says what was taken for what.
_NAME, _TAG, _SAME_LETTERS, _WITHOUT_UNIT, LOOSE, _UNIT_JOINED = range(6)
MEMBER = re.compile(r"(?i)(?:[./\\:_ ](?:pv|ai\d|pv_in|f_cv|cv|val|value|valuey|wert|istwert|avg|average|mean))+$")


class StatedUnit(NamedTuple):
    """The unit that a header states, as it bears on a variable."""

    conversions: tuple[Conversion, ...] = ()  # to apply in turn
    unit: str | None = None  # where it differs from the site's
    unknown: str | None = None  # a bracket that may be a unit, or may not
    rebase: Conversion = IDENTITY  # the last of `conversions`, if that changes the moisture basis


def without_unit(text: str) -> str:
    """Return a header without its brackets and its trailing unit."""
    return _TRAILING.sub("", words.unbracketed(text)).strip()


def split_unit(text: str) -> tuple[str, str]:
    """A header, and its last bracket or whatever else at its end may be a unit."""
    last = next((match for match in words.BRACKETS.finditer(text) if match.end() == len(text)), None)
    last = last or _TRAILING.search(text)
    return (text[: last.start()].strip(" ,"), last[1].strip()) if last else (text, "")


def unit_in_name(name: str, others: Collection[str]) -> str:
    """Return the unit that ends a name such as `temp_F`, `flow_kg_h` or `T / K`, or "". `others` stand beside it."""
    if re.search(r"(?i:temp(?:erature?)?)(?:F|\d*(?:[\W_]\w+)?[\W_]+[Ff]\)?)$", name):
        is_place = not {key(name)[:-1] + letter for letter in "ebr"}.isdisjoint(
            map(key, others)
        )  # a zone, or the front
        return "" if is_place else "°F"
    joined = re.search(r"(?:[_ ](k?Pa|hPa|mbar|psi[ag]?|kW|rpm|Hz|(?:kg|t|m3|m)_[hs])| / (\S+))$", name)
    return (joined[1] or joined[2]).replace("_", "/") if joined else ""


def is_unit(text: str) -> bool:
    """Whether the ontology knows a text as a unit."""
    from dryframe.ontology.units import units  # slow to load

    return normalised_unit(text) in units()


def normalised_unit(unit: str) -> str:
    """A unit without its basis, in the Latin letters that the ontology uses."""
    unit = re.sub(r"(?i)(?<=g) ?(?:water|h2o)(?=/)", "", unit)
    unit = re.sub("|".join(_BASES.values()), "", unit, flags=re.IGNORECASE).strip(" ,")
    for mistyped, symbol in _MISTYPED.items():
        unit = unit.replace(mistyped, symbol)
    if re.search(r"[\u0400-\u04ff\u4e00-\u9fff]", unit):
        from dryframe.ontology.units import local_spellings  # slow to load

        longest_first = sorted(symbols := local_spellings(), key=len, reverse=True)
        unit = re.sub("|".join(map(re.escape, longest_first)), lambda word: symbols[word[0]], unit)
    if len(unit) < 40 and re.search("[A-Za-z]{4}", unit) and unit not in ("degC", "degF", "percent"):
        unit = _in_symbols(unit)
    # A degree sign in the wrong encoding, or from a keyboard that has none.
    unit = re.sub(r"^(?:[^\x00-\x7fΔ]{1,2}|[?'*^] ?|(?i:degrees?|deg\.?|grad) ?)(?=[CF]$)", "°", unit)
    unit = re.sub(r"(?<=\w)[ .·⋅](h|s|min)\^?(?:-1|⁻¹)$", r"/\1", unit)
    return re.sub(r"(?i)^(?:vol|gew|mass?|rel|r\.? ?[hf])?[-. ]*%(?:[^/]{0,12}| ?\(?(?:m/m|w/w)\)?)$", "%", unit)


def _in_symbols(unit: str) -> str:
    """Rewrite a unit such as `Metres per second` in symbols, if that makes a known one."""
    from dryframe.ontology.units import symbols_by_word, units  # slow to load

    symbols = symbols_by_word()
    parts = re.split(r" ?/ ?| per ", re.sub(r"(?i)^(?:degrees?|deg\.?|grad) (?=\w{4})", "", unit), flags=re.IGNORECASE)
    written = "/".join(
        symbols.get(part.casefold().removesuffix("s"), symbols.get(part.casefold(), part)) for part in parts
    )
    return written if unit not in units() and written in units() else unit


def unreadable_unit(texts: Sequence[str]) -> str | None:
    """Return what a header plainly gives as its unit, if that is no known one.

    That is anything in square brackets, and elsewhere what has a unit's signs, its length or the start of its name.
    """
    for written, bracketed in stated_units(texts):
        unit = normalised_unit(written)
        is_word = key(unit) in words.WHOLE["no_unit"] or len(unit) > 14 or MEMBER.fullmatch(f" {unit}")
        is_code = re.search(r"^\d+$|\d\d", unit) or not unit.strip("-–—/.#* ")  # such as TT-101
        is_garbled = re.search(r"[?\ufffd°º²³µ]|^[^\x00-\x7f]{1,2}[A-Za-z]?$(?<![\u3040-\u9fff])", unit)
        is_square = bracketed and any(text.endswith(f"[{written}]") for text in texts)
        is_short = bracketed and re.fullmatch("[a-z]{2,3}", unit)
        is_marked = is_square or is_garbled or is_short or words.PATTERN["unit_name"].match(unit)
        has_signs = _LOOKS_LIKE_UNIT.match(unit) or (bracketed and words.PATTERN["unit_sign"].search(unit))
        if (has_signs or (is_marked and not (is_code or is_word))) and not is_unit(unit):
            return written
    return None


def stated_units(texts: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yield what may be a unit in a column's header, and whether it stands in brackets."""
    for row, text in enumerate(texts):
        if words.JOINED in text:
            text = text.partition(words.JOINED)[0]  # "Temperatures, °F" over several columns
        elif row:
            yield text, False
        text = re.sub(r"(?<=[a-z]{3})\(s\)", "", text) if row else text  # a title's "60 second(s)"
        text = text.replace("(in)", "") if words.PATTERN["no_length"].search(text) else text
        for inside in map(str.strip, words.BRACKETS.findall(text.removeprefix("[default]"))):
            described = _AFTER_WORDS.search(inside)
            yield described[1] if described else inside, True
        if trailing := _TRAILING.search(words.unbracketed(text)):
            yield trailing[1], False


def stated_basis(texts: Sequence[str]) -> str | None:
    """Return the moisture basis in a unit such as `% d.b.`, or in a name such as `Moisture, dry basis` or `MC_db`."""
    stated = [unit for unit, _ in stated_units(texts) if len(unit) < 20 or "/" in unit]
    stated += re.findall(r"(?i)(?:wet|dry)[ _-]basis|[湿干]基", " ".join(texts))
    stated += [suffix for text in texts[:1] for suffix in _BASIS_SUFFIX.findall(without_unit(text))]
    return next((basis for text in stated for basis, form in _BASES.items() if re.search(f"(?i){form}", text)), None)


def conversion(texts: Sequence[str], variable: VariablePlan, place: str) -> StatedUnit:
    """Return what converts a column's numbers to the variable's unit and basis, or refuse if nothing can.

    `texts` are a column's header, with its name first.
    """
    stated = _unit_conversion(texts, variable, place)
    basis = stated_basis(texts)
    if basis is None or variable.basis in (None, basis):
        return stated
    from dryframe.ontology.units import conversion_between  # slow to load

    rebased = conversion_between(Measure(variable.unit, basis), Measure(variable.unit, variable.basis))
    return StatedUnit((*stated.conversions, rebased), f"{stated.unit or variable.unit} ({basis} basis)", rebase=rebased)


def to_unit_of(variable: VariablePlan, unit: str) -> Conversion | None:
    """Return the conversion from a normalised unit to a variable's own, if there is one."""
    if unit in (variable.unit, variable.symbol or variable.unit):
        return IDENTITY
    from dryframe.ontology.units import header_conversions  # slow to load, and most files never need it

    known = header_conversions(variable.unit)
    in_capitals = (known[form] for form in known if len(unit) > 1 and form.upper() == unit)  # T/H
    return known.get(unit) or next(in_capitals, None)


def _unit_conversion(texts: Sequence[str], variable: VariablePlan, place: str) -> StatedUnit:
    unknown, own = None, {key(variable.name), *map(key, variable.tags)}
    for written, bracketed in stated_units(texts):
        unit = normalised_unit(written)
        is_other = not unit or unit.isdigit() or unit == "-" or key(unit) in own or len(unit) > 14
        if is_other and unit != variable.symbol:
            continue
        if unit and (to_site := to_unit_of(variable, unit)):
            return StatedUnit() if to_site == IDENTITY else StatedUnit((to_site,), written)
        if key(unit) in words.WHOLE["no_unit"]:
            continue
        if variable.unit == "one" and any(written == split_unit(tag)[1] for tag in variable.tags):
            return StatedUnit()  # the site names this very header, and takes its numbers as they stand
        # A lone letter after a comma or in another row is as likely a zone as amperes.
        if _LOOKS_LIKE_UNIT.match(unit) or ((bracketed or len(unit) > 1) and is_unit(unit)):
            gauge = " Say whether it is gauge or absolute, as in barg or bara." if "(g)" in variable.symbol else ""
            fault = f"is in {quoted(written)}, which cannot be converted to {variable.name}'s unit, {variable.unit}"
            raise Refused(f"{place} {fault}: correct the header or the site.{gauge}")
        unknown = unknown or (written if written in texts[0] and key(written) not in " ".join(own) else None)
    unreadable = unreadable_unit(texts) or ""
    is_in_tag = key(unreadable) in own or any(unreadable.casefold() in tag.casefold() for tag in variable.tags)
    if unreadable and not is_in_tag:
        if variable.unit == "one":  # its numbers stand for themselves
            return StatedUnit(unknown=unreadable)
        header = texts[0] if unreadable in texts[0] else f"{texts[0]} [{unreadable}]"
        tag = f"give {variable.name} the `tag` {quoted(header)}"
        remedy = f"correct the header or, if its numbers are in {variable.unit}, {tag}"
        raise Refused(f"{place} is in {quoted(unreadable)}, which is no known unit: {remedy}.")
    return StatedUnit(unknown=unknown)


@dataclass(frozen=True)
class Expected:
    """What a reader looks for in one kind of file: a dryer's variables, and its clock.

    A variable's slot is its position in `variables`. The slots of material, batch and lot follow.
    """

    variables: tuple[VariablePlan, ...]
    dryer: str
    timezone: str
    period: int
    lab: bool
    others: tuple[VariablePlan, ...] = ()  # known to the site, but not read from this kind of file
    days: frozenset[int] = frozenset()  # since 1970, on which the dryer is known to have run
    begins: int | None = None  # the time of the history's first sample
    layouts: tuple[StoredLayout, ...] = ()
    batch_starts: dict[str, tuple[int, int]] = field(default_factory=dict)  # and ends, of those with elapsed times

    @staticmethod
    def in_history(plan: Plan) -> "Expected":
        """Expect the plan's signals."""
        layouts = stored_layouts(plan, "history")
        return Expected(plan.signals, plan.dryer, plan.timezone, plan.period, False, plan.outputs, layouts=layouts)

    @staticmethod
    def in_lab(plan: Plan, days: frozenset[int] = frozenset()) -> "Expected":
        """Expect the plan's outputs, and those of its signals that come from the lab."""
        variables = (*plan.outputs, *(signal for signal in plan.signals if signal.lab))
        sensors = tuple(signal for signal in plan.signals if not signal.lab)
        layouts = stored_layouts(plan, "lab")
        return Expected(variables, plan.dryer, plan.timezone, plan.period, True, sensors, days, layouts=layouts)

    def is_label(self, slot: int) -> bool:
        """Whether a slot is that of the material, batch or lot."""
        return slot >= len(self.variables)

    def name(self, slot: int) -> str:
        """Return the name of the variable or label in a slot."""
        return LABELS[slot - len(self.variables)] if self.is_label(slot) else self.variables[slot].name


class NameMatch(NamedTuple):
    """The variable that a header stands for. A lower rank is a closer match."""

    rank: tuple[int, int, bool]  # the fit; the header's row; whether the text leaves out the dryer's name
    slot: int
    former: int  # which of its former tags it matches, from 1; 0 for its name or its present tag
    unit: str | None = None  # as in hot_air_degF


class VariableNames:
    """Matches headers and tags to the expected variables."""

    def __init__(self, expected: Expected) -> None:
        self._expected = expected
        self._exact: dict[str, tuple[int, int, int]] = {}
        self._keyed: dict[str, dict[int, int]] = {}  # by slot, `NameMatch.former`
        for slot, variable in enumerate(expected.variables):
            for fit, former, text in ((_NAME, 0, variable.name), *((_TAG, *tag) for tag in enumerate(variable.tags))):
                self._exact.setdefault(text, (fit, slot, former))
                # A tag such as ns=3;s="Dryer"."Hot air" is exported without its namespace.
                for form in {key(text), key(re.sub(r"^nsu?=[^;]*;s=", "", text))} - {""}:
                    self._keyed.setdefault(form, {}).setdefault(slot, former)
        self._others = {key(text) for other in expected.others for text in (other.name, *other.tags)}

    def knows(self, text: str) -> bool:
        """Whether a text matches any of the dryer's variables, however loosely."""
        return self._closest_variable(text) is not None or self.is_elsewhere(text)

    def is_elsewhere(self, text: str) -> bool:
        """Is it a variable that another kind of file gives, as a lab file gives an output?"""
        return key(without_unit(text)) in self._others

    def belongs_elsewhere(self, text: str) -> bool:
        """Whether a text matches such a variable however loosely, as where history and lab results share a file."""
        return any(key(form) in self._others for _, form in shortened_forms(text, not self._expected.lab))

    def is_named(self, text: str) -> bool:
        """Is it exactly a variable's name or tag? Then it plays no other part, even if it is called `status`."""
        return key(without_unit(text)) in self._keyed or self.is_elsewhere(text)

    def match(self, texts: Sequence[str]) -> NameMatch | None:
        """Return the best match of a channel's header texts, if any."""
        if texts and self.is_elsewhere(texts[0]):
            return None
        matches = []
        for row, text in enumerate(texts):
            if fit := self._closest_variable(text) or self._with_joined_unit(text):
                elsewhere = key(self._expected.dryer) not in key(" ".join(texts))
                matches.append(NameMatch((fit[0], min(row, 1), elsewhere), *fit[1:]))
        return min(matches, key=lambda match: (match.rank[1], match.rank), default=None)

    def match_tag(self, texts: Iterable[str]) -> NameMatch | None:
        """Return the variable whose name or tag is exactly one of `texts`, if any."""
        fit = next((self._exact[text] for text in texts if text in self._exact), None)
        return NameMatch((_NAME, 0, False), *fit[1:]) if fit else None

    def marks_in(self, path: Path) -> list[str]:
        """Return the first parts of those tags, such as `probe2: temp`, that name this file. The longest is first."""
        marks = {tag.partition(FILE_MARK)[0] for tag in self._exact if FILE_MARK in tag}
        return sorted((mark for mark in marks if is_in_name(mark, path)), key=lambda mark: (-len(mark), mark))

    def label(self, text: str) -> int | None:
        """Return the slot of `material`, `batch` or `lot`, if the text names one of them."""
        named = [position for position, label in enumerate(LABELS) if key(text) in words.WHOLE[label]]
        return len(self._expected.variables) + named[0] if named and not self.is_named(text) else None

    def _closest_variable(self, text: str) -> tuple[int, int, int] | None:
        if text in self._exact:
            return self._exact[text]
        for fit, form in shortened_forms(text, self._expected.lab):
            if len(slots := self._keyed.get(key(form), {})) == 1 and not self._is_of_feed(text, form):
                return fit, *min(slots.items())
        return None

    def _is_of_feed(self, text: str, form: str) -> bool:
        """Whether a lab file's text describes the feed, while the shortened `form` would pass for the product."""
        return self._expected.lab and words.names_feed(text) and not words.PATTERN["feed"].search(form)

    def _with_joined_unit(self, text: str) -> tuple[int, int, int, str] | None:
        for cut in re.finditer(r"[_ /,]+(?:in )?", text[:200]):
            slots, unit = self._keyed.get(key(text[: cut.start()]), {}), text[cut.end() :]
            # A lone letter is as likely a zone, a fan or a line, unless it is the variable's own unit.
            if len(slots) == 1 and unit and not unit.isdigit() and not self._is_of_feed(text, text[: cut.start()]):
                variable = self._expected.variables[min(slots)]
                if (len(unit) > 1 or variable.symbol.endswith(unit)) and is_unit(unit):
                    return _UNIT_JOINED, *min(slots.items()), unit
        return None


def shortened_forms(text: str, lab: bool) -> Iterator[tuple[int, str]]:
    """Yield the shortened forms in which a text may match a variable, each with its closeness.

    None leaves out a word such as `Setpoint`, without which it could pass for the measurement.
    """
    aims = words.NOT_MEASURED.intersection(map(key, re.findall(r"[^\W_]+", text)[1:]))
    return ((fit, form) for fit, form in _forms(text, lab) if aims <= set(map(key, re.findall(r"[^\W_]+", form))))


def _forms(text: str, lab: bool) -> Iterator[tuple[int, str]]:
    yield _SAME_LETTERS, text
    yield _WITHOUT_UNIT, split_unit(text)[0]
    yield _WITHOUT_UNIT, (bare := without_unit(text))
    if lab:
        yield LOOSE, words.PRODUCT.sub("", bare.replace("_", " "))
    if words.JOINED in text:
        group, _, member = text.partition(words.JOINED)
        if MEMBER.fullmatch(f" {without_unit(member)}") or (lab and words.PRODUCT.fullmatch(without_unit(member))):
            yield from ((LOOSE, form) for _, form in _forms(group, lab))
        return
    yield from _parts_of(text, bare)


def _parts_of(text: str, bare: str) -> Iterator[tuple[int, str]]:
    """Yield the parts of a header that may be a tag. `bare` is the header without its unit."""
    yield LOOSE, (path := MEMBER.sub("", re.sub(r"(?i)^(?:average|mean|mittelwert) (?:of|von) ", "", bare)))
    if labelled := re.search(r"LBL: ([^,)]+)", text):  # HOBO
        yield LOOSE, labelled[1]
    for start in list(re.finditer(r"[/\\.:\]]+", path))[-8:]:  # Plant/Dryer/TT-101, \\server\TT-101
        yield LOOSE, path[start.end() :]
    if "::" in path:  # WinCC Unified: station::tag:log
        yield LOOSE, path.partition("::")[2].partition(":")[0]
    for part in (*words.BRACKETS.findall(text), *re.split(r" [-–|] |: |\n", bare)):
        yield LOOSE, part
    if re.search(r"\d", code := path.partition(" ")[0]):  # TT-101 Hot air
        yield LOOSE, code
