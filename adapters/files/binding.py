"""Which of a sheet's series feed which variables, and in what unit."""

import re
from typing import NamedTuple

from dryframe.adapters.files import words
from dryframe.adapters.files.layout import Channel, Layout
from dryframe.adapters.files.notes import listed, quoted
from dryframe.adapters.files.numbers import is_number
from dryframe.adapters.files.same_header import FILE_MARK
from dryframe.adapters.files.variables import LOOSE, NameMatch, conversion, normalised_unit, split_unit, stated_units
from dryframe.ontology.measure import IDENTITY, Conversion
from dryframe.ontology.refusal import Refused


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
        return [
            channel for channel in matches if words.key(channel.texts[0]) in spellings
        ]  # one tag, typed in two ways
    best = [channel for channel in best if channel.column.cells] or best[:1]
    if len(best := [channel for channel in best if not re.search(r"(?i)\bmin\b", channel.texts[0])] or best) > 1:
        places = (quoted(one.texts[0]) + ("" if one.tag else f" in column {one.column.index + 1}") for one in best[:2])
        fault = f"{' and '.join(places)} could each be {layout.expected.name(closest.slot)}"
        example = f", as in {quoted(best[0].aliases[0])}" if best[0].aliases else ""
        raise Refused(f"{layout.sheet}: {fault}: give the right one as its `tag` in site.yaml{example}.")
    return best


def _binding(channel: Channel, match: NameMatch, layout: Layout) -> ChannelBinding:
    """Find a channel's unit: in its header, in a legend of tags, or in a title such as "Temperatures in °F"."""
    variable, name, notes = layout.expected.variables[match.slot], channel.texts[0], layout.notes
    place = f"{layout.sheet}: {quoted(name)}"
    units = [unit for (unit,) in layout.count_rows(channel.unit, having=channel.column) if unit] if channel.unit else []
    if len(set(map(normalised_unit, units))) > 1:
        raise Refused(f"{place} is in {listed(units)}: save a file for each unit.")
    numbers = [cell for cell in channel.column.cells if is_number(cell)] if variable.unit == "percent" else []
    are_fractions = any(n.strip("0.,") for n in numbers) and all(
        re.fullmatch(r"0?[.,]\d+|[01](?:[.,]0*)?", n) for n in numbers
    )
    dashed = are_fractions and not channel.tag and any(unit == "-" for unit, _ in stated_units(channel.texts))
    legend = [
        cell for row in layout.header.legend if name in row[:2] for cell in row if cell != name and not is_number(cell)
    ]
    titled = (
        words.PATTERN["temperature_title"].findall(" ".join(layout.header.titles)) if variable.is_temperature else []
    )
    texts = (*channel.unit_texts, match.unit, "fraction" if dashed else "", *legend, *titled[:1])
    stated = conversion([text for text in texts if text], variable, place)
    if layout.sheet.hides_percents and are_fractions and not stated.unit:
        raise Refused(
            f"{place} is never above 1, and only an .xlsx file tells whether 0.145 is shown as 14.5%; save it as .xlsx."
        )
    if match.rank[0] >= LOOSE:
        notes.count("name", "were matched by a part", 1, [(name, variable.name)])
    if stated.unit:
        notes.say(f"{variable.name} was converted from {stated.unit} to {variable.unit}.")
    elif stated.unknown:
        notes.say(f"{variable.name} was taken to be in {variable.unit}: {quoted(stated.unknown)} is no known unit.")
    return ChannelBinding(match.slot, stated.conversions, stated.rebase)


def nothing_bound(layouts: list[Layout]) -> Refused:
    """Return the refusal for files in which no channel matches a variable."""
    expected, file = layouts[0].expected, layouts[0].sheet.path.name
    headers = listed(channel.texts[0] for layout in layouts for table in layout.tables for channel in table.channels)
    wanted = listed(variable.tag or variable.name for variable in expected.variables)
    fault = f"{file} has no {'lab result' if expected.lab else 'signal'} of {expected.dryer}, such as {wanted}"
    remedy = "give each its header as `tag` in site.yaml, and if the headers look garbled, give --encoding"
    return Refused(f"{fault}; it has {headers or 'only times'}: {remedy}.")
