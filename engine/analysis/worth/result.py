"""The result of `Site.worth`, as `dryframe worth --json` prints it.

Moistures are in the output's unit and basis. Differences of moisture are in that unit too, and positive means wetter,
also where the site counts dry matter. Shares are fractions.
"""

from datetime import datetime
from typing import Literal

import msgspec

Claim = Literal[
    "wetter",  # it could run wetter at the same risk
    "less_off_spec",  # it is too wet already, and could make less product off specification
    "unproven",  # the range of the gain includes nothing at all
    "no_limit",
    "few_results",
    "no_estimate",
    "no_better",  # than the lab alone
    "no_response_time",
]
EstimateSource = Literal["journal", "active", "cross_fitted", "none"]


class Range(msgspec.Struct, frozen=True):
    """A best guess, between the ends of its 90 % range."""

    low: float
    mid: float
    high: float

    def __add__(self, other: "Range") -> "Range":
        """Add end to end, as if both erred the same way. That is the widest that the sum's range can be."""
        return Range(self.low + other.low, self.mid + other.mid, self.high + other.high)

    def __mul__(self, factor: "float | Range") -> "Range":
        """Multiply by a number or a range."""
        other = factor if isinstance(factor, Range) else Range(factor, factor, factor)
        ends = [own * end for own in (self.low, self.high) for end in (other.low, other.high)]
        return Range(min(ends), self.mid * other.mid, max(ends))


class LabSummary(msgspec.Struct, frozen=True, kw_only=True):
    """What a product's lab results say of a period. Shares are of the time, or for a batch dryer of the batches."""

    results: int
    mean: float
    spread: float  # standard deviation
    too_wet: float | None  # None without that limit
    too_dry: float | None
    off_spec: float | None


class EstimateError(msgspec.Struct, frozen=True, kw_only=True):
    """Root mean square errors on lab results that the estimate had not seen."""

    results: int
    estimate: float
    lab_alone: float  # the better of holding the last result and of a constant
    trusted: float  # the share of all results at which the estimate was `good`


class Potential(msgspec.Struct, frozen=True, kw_only=True):
    """What steering by the estimate could do."""

    aim: float  # the average moisture to steer for
    spread: float  # that the lab would then find
    too_wet: float  # at that aim
    off_spec: float
    shift: Range | None  # how much wetter at the same risk; None if it is too wet already
    extra_product: Range | None  # tonnes for each tonne made today
    avoided: Range | None  # share off specification, if it is too wet already, against the lab alone at the same aim
    without_estimate: float  # how much wetter it could run by the lab alone; no part of `shift`


class Change(msgspec.Struct, frozen=True):
    """A figure after commissioning, less that before."""

    size: Range
    could_be_chance: bool


class Commissioning(msgspec.Struct, frozen=True, kw_only=True):
    """A product's lab results before and after a date. The changes are None if either side has too few."""

    before: LabSummary | None
    after: LabSummary | None
    wetter: Change | None = None
    spread: Change | None = None
    too_wet: Change | None = None
    off_spec: Change | None = None
    extra_product: Range | None = None  # tonnes a tonne; None for chance, or water that may be past a limit
    avoided: Range | None = None  # the share no longer off specification; None if it could be chance


class Distribution(msgspec.Struct, frozen=True, kw_only=True):
    """Smoothed distributions of the lab results, each as the share within one `step` of moisture."""

    moisture: list[float]
    step: float
    today: list[float]
    achievable: list[float] | None
    before: list[float] | None


class ProductWorth(msgspec.Struct, frozen=True, kw_only=True):
    """The findings on one product. With a commissioning date, `today` is the time after it."""

    material: str
    running_share: float  # of the dryer's running time
    wet_limit: float | None
    dry_limit: float | None
    target: float | None
    claim: Claim
    today: LabSummary | None
    off_spec: Range | None = None  # today's share, with its sampling uncertainty
    below_limit: float | None = None  # how far the mean is on the dry side of the wet limit
    below_target: float | None = None
    independent_results: int = 0  # what the results count for, since neighbours are alike
    extreme_results: int = 0  # so far from the rest that they were drawn in
    response_minutes: float | None = None
    error: EstimateError | None = None
    potential: Potential | None = None
    commissioning: Commissioning | None = None
    distribution: Distribution | None = None


class ProductPrices(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The figures that may differ from product to product."""

    throughput: float | None = None  # t/h of dried product while running
    price: float | None = None  # of a tonne as it is sold
    off_spec_cost: float | None = None  # what is lost on a tonne off specification


class Prices(ProductPrices, frozen=True, kw_only=True):
    """What turns moisture into product, energy and money a year."""

    hours: float | None = None  # of running a year
    energy_price: float | None = None  # of a kWh of heat
    efficiency: float | None = None  # % of the heat that evaporates water
    currency: str = ""
    products: dict[str, ProductPrices] = {}  # by material, where its own differ


class Yearly(msgspec.Struct, frozen=True, kw_only=True):
    """A gain in a year. A part is None if there is no such gain, or no price for it."""

    product: Range | None = None  # t
    energy: Range | None = None  # MWh of heat
    off_spec: Range | None = None  # t fewer
    product_money: Range | None = None
    energy_money: Range | None = None
    off_spec_money: Range | None = None
    money: Range | None = None  # the sum of those three


class Worth(msgspec.Struct, frozen=True, kw_only=True):
    """What an estimate is worth on one dryer."""

    dryer: str
    output: str
    symbol: str  # of the unit
    unit_words: str  # with the basis
    batches: bool  # the results are those at each batch's discharge
    source: str
    start: datetime  # of the results behind `today`
    end: datetime
    commissioned: datetime | None
    estimates: EstimateSource
    lab_error: float | None  # as given
    running_hours: float  # in that period
    products: list[ProductWorth]  # the one that ran longest first
    notes: list[str]
    prices: Prices = Prices()
    yearly: Yearly | None = None  # still to be had; None without a claim, throughput or hours
    realised: Yearly | None = None  # since commissioning
