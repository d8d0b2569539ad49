"""Deciding whether a sheet's dates have the day, the month or the year first."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import date

import numpy as np
import polars as pl

from dryframe.adapters.files import words
from dryframe.adapters.files.layout import Layout
from dryframe.adapters.files.notes import Ambiguous
from dryframe.adapters.files.options import Order
from dryframe.adapters.files.time_columns import TimeColumns
from dryframe.adapters.files.timestamps import DAY, EPOCH, HOUR, WrittenDate, number_scale, parse_timestamp
from dryframe.kb.entries import Times
from dryframe.ontology.refusal import Refused

TimesByOrder = Mapping[Order, Times]  # some rows' times in each order, without those that are no date in it
_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_SURELY_PAST = (date(2027, 1, 1).toordinal() - EPOCH) * DAY  # fixed, so that a file reads the same in any year


class DateOrder:
    """Gives the order of each date in a table's `times`, or refuses if the files leave it open.

    `evidence` reads the table in each of the orders given, and then likewise all the tables that are read with it.
    """

    def __init__(
        self, layout: Layout, times: TimeColumns, evidence: Callable[[tuple[Order, ...], bool], Iterator[TimesByOrder]]
    ) -> None:
        self._layout, self._times, self._evidence = layout, times, evidence
        self._orders: dict[bool, Order] = {}  # of dates with dots, and of the others

    def __call__(self, written: WrittenDate) -> Order:
        if len(written.orders) == 1:
            return written.orders[0]
        if written.dotted not in self._orders:
            self._orders[written.dotted] = self._layout.shown["date_order"] = self._stated(written) or self._shown(
                written
            )
        order = self._orders[written.dotted]
        other: Order = "dmy" if order == "mdy" else "mdy"
        if written.day(order) is None and written.day(other):
            fault = f"{written} is {_WORDS[other]}, and other dates are {_WORDS[order]}"
            raise Refused(f"{self._layout.sheet}: {fault}; write them all one way.")
        return order

    def _stated(self, example: WrittenDate) -> Order | None:
        """Return the order that an option or a header such as "Date (dd/mm/yyyy)" gives, unless the date denies it."""
        texts = " ".join(
            [*(text for column in self._times.columns for text in column.texts), *self._layout.header.titles]
        )
        headed = (
            order for order, pattern in words.DATA["date_patterns"].items() if re.search(pattern, texts.casefold())
        )
        stated = self._layout.options.date_order or next(headed, None)
        is_denied = (
            not stated or example.day(stated) is None or (example.dotted and stated == "mdy" and example.day("dmy"))
        )
        return None if is_denied else stated

    def _shown(self, example: WrittenDate) -> Order:
        self._refuse_half_converted()
        for with_others in (False, True):
            orders = self._likely(_possible(self._evidence(example.orders, with_others)), example)
            days = [date.fromordinal(EPOCH + (example.day(order) or 0)) for order in orders]
            if len(orders) == 1:
                if example.day(orders[0]):
                    self._layout.notes.say(f"Dates were read {_WORDS[orders[0]]}: {example} is {days[0]}.", orders[0])
                return orders[0]
        meanings = " or ".join(dict.fromkeys(f"{day:%d %B %Y}" for day in days))
        fault = f"its dates could be {' or '.join(_WORDS[order] for order in orders)} ({example} is {meanings})"
        remedy = f"give {' or '.join(f'--date-order {order}' for order in orders)}"
        raise Ambiguous(f"{self._layout.sheet}: {fault}", remedy, "date_order", orders)

    def _likely(self, ends: dict[Order, Times], example: WrittenDate) -> list[Order]:
        """Return the orders that remain after each kind of evidence. `ends` are each day's first and last times."""
        usual, known = self._layout.options.usual.get("date_order"), self._known_days()
        matched = {
            order: sum(bool(known & {d - 1, d, d + 1}) for d in set((t // DAY).tolist())) for order, t in ends.items()
        }
        eastern = re.search("[\u3040-\u9fff\uac00-\ud7af]", "".join(c.name for c in self._layout.header.columns))
        latest = {order: times.max(initial=0) for order, times in ends.items()}
        # Outside East Asia, 19/10/23 is not in 2019 if it can be in 2023.
        is_later_otherwise = not eastern and any(latest.get("ymd", 0) < last < _SURELY_PAST for last in latest.values())
        tests: list[Callable[[Order], bool]] = [
            lambda order: not usual or _is_continuous(ends[order]),
            lambda order: order == usual,
            lambda order: 2 * matched[order] > max(matched.values()),
            lambda order: _is_continuous(ends[order]),
            lambda order: order != "ymd" or not is_later_otherwise,
            lambda order: order == "dmy" or not example.dotted,
        ]
        for test in tests:
            ends = {order: times for order, times in ends.items() if test(order)} or ends
        return [*ends][:1] if len({times.tobytes() for times in ends.values()}) == 1 else [*ends]

    def _known_days(self) -> set[int]:
        """Return the days that are known from the history, a title, another column or WinCC's Time_ms."""
        layout = self._layout
        dates, days = [date for dates in layout.title_dates for date in dates], set(layout.expected.days)
        for column in layout.header.columns:
            if column.kind in ("stamp", "date") and column not in self._times.columns:
                dates += [stamp.date for stamp in map(parse_timestamp, column.cells) if stamp and stamp.date]
            elif column.keys[0] == "timems":
                days |= {
                    int(c[:5]) - layout.sheet.serial_1970
                    for c in column.cells
                    if c[:5].isdecimal() and number_scale(c[:5])
                }
        return days | {min(date.days()) for date in dates if len(date.days()) == 1}

    def _refuse_half_converted(self) -> None:
        """Refuse a workbook in which Excel turned 03/04 into a date, in its own order, and left 19/04 as text."""
        if self._layout.sheet.separator is None:
            cells = pl.concat([self._times.columns[0].text(batch) for batch in self._layout.batches()])
            own = cells.str.extract(r"^\d{4}-\d\d-(\d\d)").drop_nulls().cast(pl.Int32)
            left = cells.str.extract_groups(r"^(\d\d?)[-/](\d\d?)[-/]\d").struct.unnest().drop_nulls().cast(pl.Int32)
            if len(own) and left.height and (own <= 12).all() and (left.max_horizontal() > 12).all():
                fault = "some dates are text and the rest are Excel's own, which may have day and month swapped"
                raise Refused(f"{self._layout.sheet}: {fault}; give the file as it was before Excel opened it.")


def _possible(times_by_order: Iterator[TimesByOrder]) -> dict[Order, Times]:
    """Return the orders in which the most dates exist, each with the first and last time of every day."""
    counts: Counter[Order] = Counter()
    ends: dict[Order, Times] = {}
    for some in times_by_order:
        for order, times in some.items():
            counts[order] += len(times)
            times = np.sort(np.append(ends.get(order, times[:0]), times))
            new_day = np.diff(times // DAY, prepend=-1, append=-1) != 0
            ends[order] = times.compress(new_day[:-1] | new_day[1:])
        if [*counts.values()].count(max(counts.values())) == 1:
            break
    return {order: times for order, times in ends.items() if counts[order] == max(counts.values())}


def _is_continuous(times: Times) -> bool:
    """Whether the rows run through a midnight, or through four days. In the wrong order they would leap months."""
    next_day = np.diff(times // DAY) == 1
    return bool((np.diff(times)[next_day] <= 6 * HOUR).any() or next_day.sum() >= 3)
