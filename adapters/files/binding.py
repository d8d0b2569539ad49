"""Which of a sheet's series feed which variables, and in what unit."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dryframe.adapters.files import words
from dryframe.adapters.files.layout import Channel, Layout
from dryframe.adapters.files.notes import listed, quoted
from dryframe.adapters.files.numbers import is_number
from dryframe.adapters.files.same_header import FILE_MARK
from dryframe.adapters.files.variables import (
    LOOSE,
    NameMatch,
    conversion,
    normalised_unit,
    split_unit,
    stated_basis,
    stated_units,
    to_unit_of,
)
from dryframe.ontology.measure import IDENTITY, Conversion
from dryframe.ontology.refusal import Refused

_FRACTION = re.compile(r"0?[.,]\d+|[01](?:[.,]0*)?")
_TEMPERATURE_UNIT = {"tempunit", "tempunits", "temperatureunit", "temperatureunits"}


class ChannelBinding(NamedTuple):
    """The variable or label that a channel feeds, and the conversions to apply to its numbers in turn."""

    slot: int
    conversions: tuple[Conversion, ...] = ()
    rebase: Conversion = IDENTITY  # from the header's moisture basis, which holds for a cell that states a unit too


def bind(layout: Layout) -> dict[Channel, ChannelBinding]:
    """Match a sheet's channels to the site's variables. Channels that match none are left out."""
    bound: dict[Channel, ChannelBinding] = {}
    candidates: dict[tuple[int, int], dict[Channel, NameMatch]] = {}  # a former tag is read beside today's
    marks = layout.names.marks_in(layout.sheet.path)
    for channel in (channel for table in layout.tables for channel in table.channels):
        if channel.tag and (label := layout.names.label(channel.tag[0])) is not None:
            bound[channel] = ChannelBinding(label)
        elif match := _match(channel, layout, marks):
            candidates.setdefault((match.slot, match.former), {})[channel] = match
    for matches in candidates.values():
        bound |= {channel: _binding(channel, matches[channel], layout) for channel in _best(matches, layout)}
    return bound


def _match(channel: Channel, layout: Layout, marks: list[str]) -> NameMatch | None:
    """Return a channel's variable. A tag that adds the file, the position or the unit to a header comes first."""
    name = channel.texts[0]
    forms = [*channel.aliases, *(f"{name} [{unit}]" for unit in channel.texts[1:])]
    in_file = (f"{mark}{FILE_MARK}{form}" for mark in marks for form in (*forms, name, split_unit(name)[0]))
    return layout.names.match_tag((*in_file, *forms)) or layout.names.match((name,) if channel.tag else channel.texts)


def _best(matches: dict[Channel, NameMatch], layout: Layout) -> list[Channel]:
    """Choose among the channels that match one variable, or refuse if two match equally well."""
    closest = min(matches.values())
    best = [channel for channel, match in matches.items() if match.rank == closest.rank]
    if best[0].tag and len(spellings := {words.key(channel.texts[0]) for channel in best}) == 1:
        return [one for one in matches if words.key(one.texts[0]) in spellings]  # one tag, typed in two ways
    best = [channel for channel in best if channel.column.cells] or best[:1]
    if len(best := [channel for channel in best if not re.search(r"(?i)\bmin\b", channel.texts[0])] or best) > 1:
        places = (quoted(one.texts[0]) + ("" if one.tag else f" in column {one.column.index + 1}") for one in best[:2])
        fault = f"{' and '.join(places)} could each be {layout.expected.name(closest.slot)}"
        example = f", as in {quoted(best[0].aliases[0])}" if best[0].aliases else ""
        raise Refused(f"{layout.sheet}: {fault}: give the right one as its `tag` in site.yaml{example}.")
    return best


def _binding(channel: Channel, match: NameMatch, layout: Layout) -> ChannelBinding:
    """Find the conversions from a channel's unit and basis to its variable's."""
    variable, name, notes = layout.expected.variables[match.slot], channel.texts[0], layout.notes
    place = f"{layout.sheet}: {quoted(name)}"
    units = [unit for (unit,) in layout.count_rows(channel.unit, having=channel.column) if unit] if channel.unit else []
    if len(set(map(normalised_unit, units))) > 1:
        raise Refused(f"{place} is in {listed(units)}: save a file for each unit.")
    numbers = [cell for cell in channel.column.cells if is_number(cell)] if variable.unit == "percent" else []
    are_fractions = any(n.strip("0.,") for n in numbers) and all(map(_FRACTION.fullmatch, numbers))
    dashed = are_fractions and not channel.tag and any(unit == "-" for unit, _ in stated_units(channel.texts))
    texts = [*channel.unit_texts, match.unit, "fraction" if dashed else "", *_implied_units(name, match, layout)]
    stated = conversion([text for text in texts if text], variable, place)
    if layout.sheet.hides_percents and are_fractions and not stated.unit:
        fault = "is never above 1, and only an .xlsx file tells whether 0.145 is shown as 14.5%"
        raise Refused(f"{place} {fault}; save it as .xlsx.")
    if variable.basis and not stated_basis(channel.unit_texts):
        _refuse_other_basis(layout, variable.basis, place)
    if match.rank[0] >= LOOSE:
        notes.count("name", "were matched by a part", 1, [(name, variable.name)])
    if stated.unit:
        notes.say(f"{variable.name} was converted from {stated.unit} to {variable.unit}.")
    elif stated.unknown:
        notes.say(f"{variable.name} was taken to be in {variable.unit}: {quoted(stated.unknown)} is no known unit.")
    return ChannelBinding(match.slot, stated.conversions, stated.rebase)


def _implied_units(name: str, match: NameMatch, layout: Layout) -> Iterator[str]:
    """Yield the unit that ends a header such as "FT-201 Feed tph", and that of a title or column for temperatures."""
    variable, last_word = layout.expected.variables[match.slot], re.search(r" ([^\W\d]{2,})$", name)
    if match.rank[0] >= LOOSE and last_word and to_unit_of(variable, last_word[1]):
        yield last_word[1]
    if variable.is_temperature:
        scales = [f"{c.title} {c.cells[0]}" for c in layout.header.columns if c.cells and c.has(_TEMPERATURE_UNIT)]
        yield from words.PATTERN["temperature_title"].findall(" ".join([*scales, *layout.header.titles]))[:1]


def _refuse_other_basis(layout: Layout, basis: str, place: str) -> None:
    """Refuse a column of bases that names another than `basis`. It may be about the moisture, or about other tests."""
    ignored = {words.key(title) for title, role in layout.options.role if role == "ignore"}
    for column in (column for column in layout.header.columns if column.has(words.WHOLE["basis"] - ignored)):
        if others := [cell for cell in column.cells if stated_basis([f"[% {cell}]"]) not in (None, basis)]:
            remedy = (
                f"write its basis in its unit, as in % d.b., or else give --role {quoted(f'{column.title}=ignore')}"
            )
            raise Refused(f"{place} may be on the basis {listed(others)} that {quoted(column.title)} gives: {remedy}.")


def nothing_bound(layouts: list[Layout]) -> Refused:
    """Return the refusal for files in which no channel matches a variable."""
    expected, file = layouts[0].expected, layouts[0].sheet.path.name
    headers = [channel.texts[0] for layout in layouts for table in layout.tables for channel in table.channels]
    wanted = listed(variable.tag or variable.name for variable in expected.variables)
    fault = f"{file} has no {'lab result' if expected.lab else 'signal'} of {expected.dryer}, such as {wanted}"
    remedy = "give each its header as `tag` in site.yaml, and if the headers look garbled, give --encoding"
    if any(map(layouts[0].names.is_elsewhere, headers)):
        remedy = "the history and the lab file may have been swapped. If not, " + remedy
    return Refused(f"{fault}; it has {listed(headers) or 'only times'}: {remedy}.")
