"""What an estimate is worth, in the sentences and tables of the page, the file and the command alike."""

import math
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from dryframe.adapters.console.rendering import NOTHING
from dryframe.adapters.reports.wording import ReportTable, counted, share
from dryframe.engine.analysis.worth import money, potential
from dryframe.engine.analysis.worth.observations import DELAYS, MIN_INDEPENDENT_RESULTS, MIN_RESULTS
from dryframe.engine.analysis.worth.result import Change, LabSummary, ProductWorth, Range, Worth, Yearly
from dryframe.engine.models.energy import LATENT_HEAT

_SPACE = "\N{NO-BREAK SPACE}"
_DOUBTFUL_HEAT = 10  # times the product's price; a slip of the unit is a factor of 100 or 1,000
_ESTIMATES = {
    "journal": "The estimates are those published at the time, each made before its lab result was known.",
    "active": "The estimates come from the model in service, which was trained on other data.",
    "cross_fitted": "Each part of the period was estimated by a model trained afresh on the other parts, so no "
    "estimate had seen its lab result.",
}


class KeyFigure(NamedTuple):
    """A figure that is shown large."""

    label: str
    value: str
    detail: str = ""


class ProductWords:
    """One product's findings in words. Moistures have the decimals that give their spread two digits."""

    def __init__(self, worth: Worth, product: ProductWorth) -> None:
        self.worth, self.product, self.name = worth, product, product.material
        scale = (product.today and (product.today.spread or abs(product.today.mean) / 10)) or 1.0
        self._decimals = min(max(0, 1 - math.floor(math.log10(scale))), 6)
        self.counted = "the batches" if worth.batches else "the time"
        self._measure = "Batches" if worth.batches else "Time"

    def level(self, moisture: float) -> str:
        """Write a moisture."""
        return f"{moisture:z.{self._decimals}f}{_SPACE}{self.worth.symbol}".rstrip()

    def difference(self, size: float, sign: str = "") -> str:
        """Write a difference of moistures."""
        return (
            f"{self._digits(size, sign)}{_SPACE}{'points' if self.worth.symbol == '%' else self.worth.symbol}".rstrip()
        )

    def difference_range(self, size: Range, sign: str = "") -> str:
        """Write the ends of a difference of moistures."""
        return f"{self._digits(size.low, sign)} to {self.difference(size.high, sign)}"

    def finding(self) -> str:
        """Say what can be claimed, or why nothing can, as a sentence without its full stop."""
        product, found, today, error = self.product, self.product.potential, self.product.today, self.product.error
        if found and found.shift and product.claim == "wetter":
            return (
                f"Steered by the estimate, {self.name} could leave the dryer {self.difference(found.shift.mid)} wetter "
                f"({self.difference_range(found.shift)}) with no more risk of being too wet"
            )
        if found and found.avoided and today and product.claim == "less_off_spec":
            return (
                f"{self.name} is already too wet {percent(today.too_wet)} of {self.counted}, so there is no more water "
                f"to sell, but steering by the estimate could keep a further {percent(found.avoided.mid)} of it "
                f"({percent_range(found.avoided)}) within specification"
            )
        further = "further " if product.commissioning and product.commissioning.wetter else ""
        return f"No {further}gain is claimed for {self.name}: {self._why_no_claim()}" + (
            f" (its error is {self.difference(error.estimate)}, against {self.difference(error.lab_alone)})"
            if error and product.claim == "no_better"
            else ""
        )

    def changes(self) -> list[str]:
        """List what has changed beyond chance since commissioning, each as what follows the product's name."""
        change, clauses = self.product.commissioning, []
        if change is None or change.before is None or change.after is None:
            return []
        if change.wetter and not change.wetter.could_be_chance:
            size = change.wetter.size.mid
            clauses.append(f"has left the dryer {self.difference(abs(size))} {_way(-size)}")
        if change.spread and not change.spread.could_be_chance:
            clauses.append(f"has scattered {'more' if change.spread.size.mid > 0 else 'less'}")
        for size_change, state, was, now in (
            (change.off_spec, "off specification", change.before.off_spec, change.after.off_spec),
            (change.too_wet, "too wet", change.before.too_wet, change.after.too_wet),
        ):
            if size_change and not size_change.could_be_chance:
                return [*clauses, f"has been {state} for {percent(now)} of {self.counted} instead of {percent(was)}"]
        return clauses

    def key_figures(self) -> Iterator[KeyFigure]:
        """Yield the few figures that sum the product up."""
        product, today, found = self.product, self.product.today, self.product.potential
        if today is None:
            return
        if today.off_spec is not None:
            detail = (
                percent_range(product.off_spec) if product.off_spec else f"in {counted(today.results, 'lab result')}"
            )
            yield KeyFigure(f"{self._measure} off specification", percent(today.off_spec), detail)
        if (below := product.below_limit) is not None:
            label = "Drier than the limit, on average" if below >= 0 else "Wetter than the limit, on average"
            target = product.below_target
            detail = "" if target is None else f"{self.difference(abs(target))} {_way(target)} than the target"
            yield KeyFigure(label, self.difference(abs(below)), detail)
        if found and found.shift and product.claim == "wetter":
            yield KeyFigure("Could run wetter by", self.difference(found.shift.mid), self.difference_range(found.shift))
        if found and found.avoided and product.claim == "less_off_spec":
            yield KeyFigure("Saved from off specification", percent(found.avoided.mid), percent_range(found.avoided))

    def table(self) -> ReportTable | None:
        """Set today's figures beside the achievable ones, if there are any."""
        today, found = self.product.today, self.product.potential
        if today is None or found is None or self.product.claim == "unproven":
            return None
        rows = [
            ("Average moisture", self.level(today.mean), self.level(found.aim)),
            ("Scatter (standard deviation)", self.difference(today.spread), self.difference(found.spread)),
            (f"{self._measure} too wet", percent(today.too_wet), percent(found.too_wet)),
        ]
        if today.too_dry is not None:
            rows.append((f"{self._measure} too dry", percent(today.too_dry), percent(found.off_spec - found.too_wet)))
        note = ""
        if found.avoided and (drier := abs(today.mean - found.aim)) >= 10**-self._decimals:
            note = (
                f"That takes drying it {self.difference(drier)} further, which costs weight and heat with or without "
                "an estimate. Only what the estimate adds at that average is counted."
            )
        elif found.shift and found.without_estimate >= max(found.shift.mid / 4, 10**-self._decimals):
            note = (
                f"A further {self.difference(found.without_estimate)} or so could be had from the lab results alone. "
                "That needs no estimate, so it is not counted."
            )
        return ReportTable("Today and achievable", ("", ">Today", ">Achievable"), rows, note)

    def commissioning(self) -> ReportTable | None:
        """Set the lab results before and after commissioning side by side."""
        if (change := self.product.commissioning) is None or self.worth.commissioned is None:
            return None
        sides = change.before, change.after

        def row(label: str, write: Callable[[LabSummary], str], size: Change | None, words: str) -> tuple[str, ...]:
            chance = NOTHING if size is None else "Could be chance" if size.could_be_chance else "Beyond chance"
            return label, *(write(side) if side else NOTHING for side in sides), words, chance

        def moved(size: Change | None, more: str, less: str) -> str:
            if size is None:
                return NOTHING
            way = size.size if size.size.mid >= 0 else size.size * -1
            return f"{self.difference(way.mid)} {more if size.size.mid >= 0 else less} ({self.difference_range(way)})"

        def shifted(size: Change | None) -> str:
            if size is None:
                return NOTHING
            low, mid, high = (f"{100 * end:+z.1f}" for end in (size.size.low, size.size.mid, size.size.high))
            return f"{mid} ({low} to {high}){_SPACE}% of {self.counted}"

        rows = [
            row(
                "Average moisture",
                lambda side: self.level(side.mean),
                change.wetter,
                moved(change.wetter, "wetter", "drier"),
            ),
            row(
                "Scatter",
                lambda side: self.difference(side.spread),
                change.spread,
                moved(change.spread, "more", "less"),
            ),
        ]
        if self.product.wet_limit is not None:
            rows.append(row("Too wet", lambda side: percent(side.too_wet), change.too_wet, shifted(change.too_wet)))
        if self.product.dry_limit is not None:
            label = "Off specification"
            rows.append(row(label, lambda side: percent(side.off_spec), change.off_spec, shifted(change.off_spec)))
        before, after = (side.results if side else 0 for side in sides)
        note = f"From {counted(before, 'lab result')} before and {after:,} after. " + (
            "Anything else that changed meanwhile, such as the season or the feed, is in the difference too."
            if change.wetter
            else f"That is too few to compare: it takes {MIN_RESULTS} on each side, over several ups and downs."
        )
        if change.wetter and not change.wetter.could_be_chance and change.extra_product is None:
            why = "More of the product is too wet than before" if change.too_wet else "No limit says how wet it may be"
            note += f" {why}, so the extra water is not counted as a gain."
        headers = "", ">Before", ">After", "Change", "Evidence"
        return ReportTable(f"Before and after {day(self.worth.commissioned)}", headers, rows, note)

    def evidence(self) -> Iterator[str]:
        """Yield what the product's own figures rest on."""
        product, error = self.product, self.product.error
        prefix = f"{self.name}: " if len(self.worth.products) > 1 else ""
        if error and product.claim != "no_better":
            yield (
                f"{prefix}{'the' if prefix else 'The'} estimate's error is {self.difference(error.estimate)} on "
                f"{counted(error.results, 'lab result')}, against {self.difference(error.lab_alone)} for the lab "
                f"alone. It could be trusted for {percent(error.trusted)} of {self.counted}"
                f"{', and gains nothing in the rest' if error.trusted < 1 else ''}."
            )
        if count := product.extreme_results:
            yield (
                f"{prefix}{counted(count, 'lab result')} far from all others, mistyped or from an upset, "
                f"{'counts' if count == 1 else 'count'} against the limits but only in part in the average and scatter."
            )

    def _why_no_claim(self) -> str:
        product = self.product
        results = product.today.results if product.today else 0
        if product.claim == "few_results" and results >= MIN_RESULTS:
            return (
                f"its moisture drifts so slowly that {results:,} lab results count for only "
                f"{product.independent_results}, and it takes {MIN_INDEPENDENT_RESULTS}, so choose a longer period"
            )
        ends = " at the end of a batch" if self.worth.batches else ""
        return {
            "few_results": f"it has {counted(results, 'lab result')}{ends}, and it takes at least {MIN_RESULTS}",
            "no_limit": "no limit says how wet it may be",
            "no_estimate": "no model was found that estimates its moisture better than the lab alone",
            "no_better": "the estimate is not clearly better than the lab alone",
            "no_response_time": "the gain depends on how soon a change of setting shows in the product, so give the "
            "dryer's response time",
            "unproven": "the estimate beats the lab alone, but steering by it might gain nothing",
        }[product.claim]

    def _digits(self, size: float, sign: str = "") -> str:
        return f"{size:{sign}z.{self._decimals}f}"


def title(worth: Worth) -> str:
    """Name the page."""
    return f"What the moisture estimate is worth on {worth.dryer}"


def scope(worth: Worth) -> str:
    """Say which data the findings are from."""
    results = sum(product.today.results for product in worth.products if product.today)
    return (
        f"{'“Today” is ' if worth.commissioned else ''}{day(worth.start)} to {day(worth.end)}: "
        f"{counted(results, 'lab result')} in {worth.running_hours:,.0f} "
        f"running hours, from {worth.source}. Moisture is in {worth.unit_words}"
        f"{', and a point is a percentage point of it' if worth.symbol == '%' else ''}."
    )


def headline(worth: Worth) -> str:
    """Sum the findings up in one sentence: what has changed since commissioning, or else what could be gained."""
    count, first = len(worth.products), ProductWords(worth, worth.products[0])
    if worth.commissioned and _is_compared(worth):
        changed = sum(bool(ProductWords(worth, product).changes()) for product in worth.products)
        if not changed:
            return f"Since {day(worth.commissioned)}, the lab results show no change that could not be chance."
        what = f"{first.name} {' and '.join(first.changes())}"
        what = what if count == 1 else f"{changed} of the {count} products {'has' if changed == 1 else 'have'} changed"
        return f"Since {day(worth.commissioned)}, {what}{_value(worth.realised, worth)}."
    if count == 1:
        return f"{first.finding()}{_value(worth.yearly, worth)}."
    if gaining := sum(product.claim in ("wetter", "less_off_spec") for product in worth.products):
        return f"Steering by the estimate could improve {gaining} of the {count} products{_value(worth.yearly, worth)}."
    return f"No gain is claimed for any of the {count} products, for the reasons below."


def leads_with_finding(worth: Worth) -> bool:
    """Tell whether the headline has said what could be gained on the only product."""
    return len(worth.products) == 1 and not _is_compared(worth)


def yearly_tables(worth: Worth) -> Iterator[ReportTable]:
    """Yield the gains in a year: those since commissioning, and those still to be had."""
    if worth.realised:
        yield _yearly_table("In a year, from the change since commissioning", worth.realised, worth)
    if worth.yearly:
        yield _yearly_table(f"In a year, {'still ' if worth.commissioned else ''}to be had", worth.yearly, worth)


def price_warnings(worth: Worth) -> str:
    """Say which figures are missing, or look as if they were in another unit; nothing if all is well."""
    return " ".join(filter(None, (_missing_prices(worth), _doubtful_prices(worth))))


def _doubtful_prices(worth: Worth) -> str:
    heat = (worth.prices.energy_price or 0.0) * LATENT_HEAT / 3.6  # to evaporate a tonne
    own = (money.own_prices(worth.prices, product.material).price for product in worth.products)
    if not any(price and heat > _DOUBTFUL_HEAT * price for price in own):
        return ""
    return (
        f"At these prices, evaporating a tonne of water costs over {_DOUBTFUL_HEAT} times what a tonne of product "
        "sells for. Check that the heat's price is of a kWh, and the product's of a tonne."
    )


def _missing_prices(worth: Worth) -> str:
    """Say which figures would turn a claim into money; nothing if none is missing."""
    missing: dict[str, None] = {}
    for product in worth.products:
        own = money.own_prices(worth.prices, product.material)
        keeps_water = product.claim == "wetter" or bool(product.commissioning and product.commissioning.extra_product)
        mends = _changes_off_spec(product)
        wanted = (
            ("the throughput", own.throughput, keeps_water or mends),
            ("the running hours", worth.prices.hours, keeps_water or mends),
            ("the product's price", own.price, keeps_water),
            ("the price of heat", worth.prices.energy_price, keeps_water),
            ("the loss on a tonne off specification", own.off_spec_cost, mends),
        )
        missing |= dict.fromkeys(words for words, value, needed in wanted if needed and value is None)
    if not worth.prices.currency and any(gain and gain.money for gain in (worth.yearly, worth.realised)):
        missing["the currency"] = None
    if not missing:
        return ""
    *others, last = missing
    return f"The year's figures are incomplete without {', '.join(others)}{' and ' if others else ''}{last}."


def assumptions(worth: Worth) -> Iterator[str]:
    """Yield each thing that the figures rest on."""
    judged = [product for product in worth.products if product.potential]
    yield (
        "The lab results are the truth on average, and the period is typical of the year. "
        + (
            "Each batch counts once, by its last lab result."
            if worth.batches
            else "Each stands for the time until the next."
        )
    )
    if worth.estimates in _ESTIMATES and any(product.error for product in worth.products):
        yield _ESTIMATES[worth.estimates]
    for product in worth.products:
        yield from ProductWords(worth, product).evidence()
    if judged:
        yield _steering(worth, judged)
        lab = (
            f"which may be anything up to {_round_percent(potential.MOST_LAB_ERROR)} of the estimate's"
            if worth.lab_error is None
            else f"given as {ProductWords(worth, judged[0]).difference(worth.lab_error)}"
        )
        yield (
            f"Nine times in ten the truth should lie within a range. It allows for chance in the lab results, for how "
            f"well the dryer is steered, for wetter product scattering more, and for the lab's own error, {lab}."
        )
    if any(product.claim == "less_off_spec" for product in judged):
        yield (
            f"A product that is too wet more than {_round_percent(potential.TOO_WET)} of the time is steered for "
            f"{_round_percent(potential.MENDED_RISK)} or less, and never wetter than today."
        )
    if worth.yearly or worth.realised:
        yield from _priced_at(worth)
    yield from worth.notes


def percent(fraction: float | None) -> str:
    """Write a share."""
    return NOTHING if fraction is None else share(max(fraction, 0.0), 1.0).replace("100.0", "100").replace(" ", _SPACE)


def percent_range(fractions: Range) -> str:
    """Write the ends of a share."""
    return f"{100 * fractions.low:z.1f} to {percent(fractions.high)}"


def day(time: datetime) -> str:
    """Write a date."""
    return f"{time.day} {time:%B %Y}"


def _changes_off_spec(product: ProductWorth) -> bool:
    return product.claim == "less_off_spec" or bool(product.commissioning and product.commissioning.avoided)


def _is_compared(worth: Worth) -> bool:
    return any(product.commissioning and product.commissioning.wetter for product in worth.products)


def _value(yearly: Yearly | None, worth: Worth) -> str:
    """The clause that gives a year's money; nothing if a part without a price could outweigh the rest."""
    if yearly is None or yearly.money is None:
        return ""
    parts = [(yearly.product, yearly.product_money), (yearly.off_spec, yearly.off_spec_money)]
    if any(size and cash is None and size.mid * yearly.money.mid <= 0 for size, cash in parts):
        return ""
    verb, amount = ("is worth", yearly.money) if yearly.money.mid >= 0 else ("costs", yearly.money * -1)
    return f", which {verb} about {_money(amount.mid, worth)} a year ({_money_range(amount, worth)})"


def _steering(worth: Worth, judged: list[ProductWorth]) -> str:
    if worth.batches:
        return (
            "Every batch is ended by the estimate, at the achievable average. That removes between half and all of the "
            "differences between batches that the estimate shows. Time saved on a batch is not counted."
        )
    minutes = " or ".join(dict.fromkeys(f"{product.response_minutes:.0f}" for product in judged))
    return (
        "The control system or an operator acts on the estimate day and night, aims at the achievable average, and has "
        f"heat to spare. A change of setting takes {minutes} minutes to act, so only upsets that the estimate showed "
        f"{DELAYS[0]:g} to {DELAYS[-1]:g} times that long before are corrected."
    )


def _priced_at(worth: Worth) -> Iterator[str]:
    prices, parts = worth.prices, []
    for product in worth.products:
        own = money.own_prices(prices, product.material)
        if own.throughput is not None and (product.potential or product.commissioning):
            figures = [f"{own.throughput:g}{_SPACE}t/h"]
            if own.price is not None:
                figures.append(f"sold at {_price(own.price, worth)} a tonne")
            if own.off_spec_cost is not None and _changes_off_spec(product):
                figures.append(f"losing {_price(own.off_spec_cost, worth)} on a tonne off specification")
            if len(worth.products) > 1:
                figures[0] = f"{product.material} for {_round_percent(product.running_share)} of them at {figures[0]}"
            parts.append(", ".join(figures))
    joint = ": " if len(worth.products) > 1 else " at "
    yield f"The dryer runs {prices.hours:,.0f} hours a year{joint}{'; '.join(parts)}."
    if any(gain and gain.energy for gain in (worth.yearly, worth.realised)):
        usual = money.USUAL_EFFICIENCY
        efficiency = (
            f"an assumed {usual.low:g} to {usual.high:g}" if prices.efficiency is None else f"{prices.efficiency:g}"
        )
        cost = "" if prices.energy_price is None else f", at {_price(prices.energy_price, worth)} a kWh"
        is_sold = any(gain and gain.product_money and gain.product_money.mid for gain in (worth.yearly, worth.realised))
        sold = "is paid for as product" if is_sold else "counts as product"
        yield (
            f"The same dry matter is dried, and the water left in it {sold}. Evaporating a tonne takes "
            f"{LATENT_HEAT / 3.6:.0f}{_SPACE}kWh, over the dryer's efficiency of {efficiency}{_SPACE}%{cost}. "
            "The cost of putting the estimate to work is not deducted."
        )


def _yearly_table(heading: str, yearly: Yearly, worth: Worth) -> ReportTable:
    def cash(amount: Range | None) -> tuple[str, str]:
        return (_money(amount.mid, worth), _money_range(amount, worth)) if amount else (NOTHING, NOTHING)

    rows = [
        (
            label,
            f"{_rounded(size.mid)}{_SPACE}{unit}",
            f"{_rounded(size.low)} to {_rounded(size.high)}{_SPACE}{unit}",
            *cash(value),
        )
        for label, size, unit, value in (
            ("More product", yearly.product, "t", yearly.product_money),
            ("Less heat", yearly.energy, "MWh", yearly.energy_money),
            ("Less off specification", yearly.off_spec, "t", yearly.off_spec_money),
        )
        if size
    ]
    headers = "", ">Amount", ">Range", ">Money", ">Range of money"
    if yearly.money is None:
        return ReportTable(heading, headers[:3], [row[:3] for row in rows])
    return ReportTable(heading, headers, [*rows, ("Together", "", "", *cash(yearly.money))] if len(rows) > 1 else rows)


def _way(drier_by: float) -> str:
    return "drier" if drier_by >= 0 else "wetter"


def _round_percent(fraction: float) -> str:
    return f"{100 * fraction:.0f}{_SPACE}%"


def _rounded(number: float) -> str:
    """Two significant digits, which is all that a year's figure deserves."""
    number = float(f"{number:.2g}")
    return f"{number:z,.0f}" if abs(number) >= 10 else f"{number:z.2g}"


def _tonnes(number: float) -> str:
    return f"{_rounded(number)}{_SPACE}t"


def _money(number: float, worth: Worth) -> str:
    return f"{_rounded(number)}{_SPACE}{worth.prices.currency}".rstrip()


def _money_range(amount: Range, worth: Worth) -> str:
    return f"{_rounded(amount.low)} to {_money(amount.high, worth)}"


def _price(number: float, worth: Worth) -> str:
    return f"{number:,.12g}{_SPACE}{worth.prices.currency}".rstrip()
