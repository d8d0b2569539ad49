"""The time of each of a table's rows in UTC, across changes of daylight saving time."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise

import numpy as np
import polars as pl

from dryframe.adapters.files import time_zones, words
from dryframe.adapters.files.date_order import DateOrder, TimesByOrder
from dryframe.adapters.files.elapsed import ElapsedTimes
from dryframe.adapters.files.layout import Layout, TimedTable
from dryframe.adapters.files.local_times import LocalTimes
from dryframe.adapters.files.notes import Ambiguous, listed, quoted
from dryframe.adapters.files.options import Order
from dryframe.adapters.files.sheet import BATCH_CELLS, ROW, Batches
from dryframe.adapters.files.time_columns import TimeColumns
from dryframe.adapters.files.timestamps import DAY, HOUR, TimeParser, WrittenDate
from dryframe.ontology.refusal import Refused

_WHICH_PASS = "give --repeated-hour first, second or skip, or --file-timezone if the logger keeps winter time"


class RowTimes:
    """Reads the time of each of a table's rows, in UTC.

    It joins `peers`, which are those of all the files that are read together, and may settle each other's date order.
    """

    def __init__(self, layout: Layout, table: TimedTable, times: TimeColumns, peers: list["RowTimes"]) -> None:
        self._layout, self._table, self._times, self._peers = layout, table, times, peers
        peers.append(self)
        zoned = [c for c in layout.header.columns if c is times.time or words.PART["zone"].search(words.key(c.name))]
        names = {name for column in zoned for name in re.findall(time_zones.ZONE_NAME, " ".join(column.cells))}
        if len(names) > 1:
            raise Refused(f"{layout.sheet} has times in {listed(sorted(names))}: export them in one zone.")
        texts = [*(text for column in times.columns for text in column.texts), *names]
        others = (column for column in layout.header.columns if column.cells and column not in times.columns)
        offsets = [f"{c.title}: {c.cells[0]}" for c in others if c.has(words.WHOLE["zone"])]
        stated, site = layout.options.file_timezone, layout.expected.timezone
        self._zone = time_zones.zone_of_sheet(texts, [*layout.header.titles, *offsets], stated, site, str(layout.sheet))

    def with_times(self, batches: Batches, name: str) -> Batches:
        """Yield the batches with a new column `name`: microseconds since 1970, null where a row has no time."""
        if not (column := self._times.elapsed):
            return self._in_utc(batches, name)
        elapsed = ElapsedTimes(self._layout, self._table, column, self._zone)
        if column is self._times.time:
            return (batch.with_columns(elapsed.read(batch).alias(name)) for batch in batches)
        return (batch.with_columns(batch[name] + elapsed.read(batch)) for batch in self._in_utc(batches, name))

    def _in_utc(self, batches: Batches, name: str) -> Batches:
        """Add the times. A batch's last rows wait for the next if they explain each other, as in the repeated hour."""
        wall = self._local_times(DateOrder(self._layout, self._times, self._times_by_order))
        held = pl.DataFrame()
        for batch, following in pairwise(chain((batch for batch in batches if batch.height), [None])):
            assert batch is not None
            local, offset = wall.read(batch)
            if not self._table.keys:
                self._refuse_twelve_hour_clock(batch, local)
            first = second = local - offset
            if first.null_count() > local.null_count():
                first, second = map(first.fill_null, time_zones.utc_candidates(local, self._zone))
            batch = batch.with_columns(first.alias(name), second=second, local=local)
            if first.null_count() > local.null_count():
                self._refuse_lost_hour(batch.filter(first.is_null() & local.is_not_null())[0])
            batch = pl.concat([held, batch], how="diagonal_relaxed") if held.height else batch
            cut = batch.height if following is None else _last_rows(batch[name], batch["second"])
            held = batch[cut:]
            yield self._settle_repeated_hour(batch, name, cut)

    def _settle_repeated_hour(self, batch: pl.DataFrame, name: str, cut: int) -> pl.DataFrame:
        """Return the rows before `cut`, with those of the repeated hour placed in its first or second pass."""
        if not (batch[name] != batch["second"]).head(cut).any():
            return batch[:cut]
        layout, choice = self._layout, self._layout.options.repeated_hour
        rows = batch.with_row_index("position").drop_nulls(name)
        doubtful = ((rows[name] != rows["second"]) & (rows["position"] < cut)).to_numpy()
        keys = [str(column.index) for column in self._table.keys if column]
        tags = rows[keys].hash_rows().to_numpy() if keys else np.zeros(rows.height, np.int64)
        later, skipped = np.zeros(batch.height, bool), np.zeros(batch.height, bool)
        for run, second in time_zones.repeated_hour_runs(rows["local"].to_numpy(), doubtful, tags):
            if second is None and choice is None:
                place = self._place(rows[int(run.start)])
                fault = f"{place} came twice as the clocks went back, and the rows' order does not say which"
                layout.notes.refuse_row(Ambiguous(fault, _WHICH_PASS, "repeated_hour", ("first", "second", "skip")))
            positions = rows["position"].to_numpy()[run]
            later[positions] = choice == "second" if second is None else second
            skipped[positions] = second is None and choice in ("skip", None)
        layout.notes.count("row", "in the hour that repeats were skipped", int(skipped.sum()))
        layout.notes.count("row", "in the hour that repeats were placed in its second pass", int(later.sum()))
        time = batch["second"].zip_with(pl.Series(later), batch[name]).alias(name)
        return batch.with_columns(time)[:cut].filter(~skipped[:cut])

    def _refuse_twelve_hour_clock(self, batch: pl.DataFrame, local: pl.Series) -> None:
        """Refuse rows that are in order only if 1:00 after 12:00 is in the afternoon."""
        if local.is_sorted() or not (local % DAY).is_between(HOUR, 13 * HOUR, "left").all():
            return
        steps = local.forward_fill().diff()
        afternoon = (steps.is_between(-12 * HOUR, -6 * HOUR) & (local % DAY < 7 * HOUR)).fill_null(False)
        if 0 < afternoon.sum() == (steps < 0).sum() <= (steps > 0).sum():
            fault = f"{self._place(batch.filter(afternoon)[0])} follows a later hour, as on a clock without AM and PM"
            raise Refused(f"{fault}; write the afternoon's times as in 13:30 or, if they are right, sort the rows.")

    def _refuse_lost_hour(self, row: pl.DataFrame) -> None:
        minutes = min(time_zones.offsets_of(self._zone).values()) * 60 // HOUR
        winter = f"UTC{'-' if minutes < 0 else '+'}{abs(minutes) // 60}:{abs(minutes) % 60:02}".removesuffix(":00")
        fault = f"{self._place(row)} never came in {self._zone}, where the clocks went forward"
        remedy = f"correct it or, if the logger keeps winter time all year, give --file-timezone {winter}"
        self._layout.notes.refuse_row(Ambiguous(fault, remedy, "file_timezone", (winter, "UTC")))

    def _place(self, row: pl.DataFrame) -> str:
        cell = " ".join(column.text(row).item() or "" for column in self._times.columns)
        return f"{self._layout.sheet}, row {row[ROW].item()}: {quoted(cell)}"

    def _local_times(self, order: Callable[[WrittenDate], Order]) -> LocalTimes:
        zone = partial(time_zones.abbreviation_offset, zone=self._zone, source=str(self._layout.sheet))
        return LocalTimes(self._layout, self._times, TimeParser(order, zone, self._layout.sheet.serial_1970))

    def _times_by_order(self, orders: tuple[Order, ...], with_others: bool) -> Iterator[TimesByOrder]:
        dated = [peer for peer in self._peers if peer._times.elapsed is not peer._times.time]
        for clock in dated if with_others else [self]:
            walls = {order: clock._local_times(partial(_order_of, order)) for order in orders}
            for batch in clock._layout.batches():
                yield {order: wall.read(batch)[0].drop_nulls().to_numpy() for order, wall in walls.items()}


def _order_of(order: Order, written: WrittenDate) -> Order:
    return order if len(written.orders) > 1 else written.orders[0]


def _last_rows(first: pl.Series, second: pl.Series) -> int:
    """Return where the last rows begin: those that share the last sure time, and any doubtful ones after them."""
    last = (first == second).arg_true().last()
    if not isinstance(last, int):
        return 0 if 0 < first.count() < BATCH_CELLS else len(first)
    before = (first.head(last) != first[last]).arg_true().last()
    return before + 1 if isinstance(before, int) else 0 if len(first) < BATCH_CELLS else last
