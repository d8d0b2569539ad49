"""Turn gains in moisture into product, energy and money a year."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import add

from msgspec.structs import asdict, replace

from dryframe.engine.analysis.worth.result import Prices, ProductPrices, ProductWorth, Range, Worth, Yearly
from dryframe.engine.models.energy import LATENT_HEAT
from dryframe.kb.plan.stored import material_key
from dryframe.ontology.refusal import Refused, choices

USUAL_EFFICIENCY = Range(40.0, 60.0, 80.0)  # %, assumed where none is given
# For each figure: its name in a refusal, its lowest and highest values, and its unit.
_BOUNDS = {
    "throughput": ("throughput", 1e-6, 2000.0, "t/h"),  # more is a figure in kg/h
    "price": ("product's price", 0.0, 1e12, "a tonne"),
    "off_spec_cost": ("loss on product off specification", 0.0, 1e12, "a tonne"),
    "hours": ("running time", 1.0, 8784.0, "hours a year"),
    "energy_price": ("price of heat", 0.0, 1e9, "a kWh"),
    "efficiency": ("efficiency", 5.0, 100.0, "%"),
}
_LONGEST_CURRENCY = 12


def check_prices(prices: Prices) -> None:
    """Refuse figures that cannot be right."""
    for figures in (prices, *prices.products.values()):
        for key, value in asdict(figures).items():
            if key in _BOUNDS and value is not None:
                name, low, high, unit = _BOUNDS[key]
                if not low <= value <= high:
                    bound = f"more than {high:,.0f}" if value > high else f"less than {low:f}".rstrip("0").rstrip(".")
                    raise Refused(f"The {name} cannot be {bound} {unit}, and {value:g} was given.")
    if len(prices.currency) > _LONGEST_CURRENCY or not prices.currency.isprintable():
        raise Refused("Give the currency as a short sign or code, such as € or USD.")


def check_products(prices: Prices, materials: Iterable[str]) -> None:
    """Refuse figures for a product that is none of `materials`: a misspelt one would silently get the common ones."""
    known = {material_key(material): material for material in materials}
    for name in prices.products:
        if material_key(name) not in known:
            raise Refused(f"There is no product called {name}: {choices(name, known.values())}")


def priced(worth: Worth, prices: Prices) -> Worth:
    """Return the findings with their gains a year at these prices. It is quick, and reads no data."""
    check_prices(prices)
    possible, realised = [], []
    for product in worth.products:
        if (found := product.potential) and product.claim in ("wetter", "less_off_spec"):
            possible.append(_yearly(product, prices, found.extra_product, found.avoided))
        if (change := product.commissioning) and ((extra := change.extra_product) or change.avoided):
            share = extra and extra * (1 / (1 + extra.mid))  # today's throughput has the extra water in it already
            realised.append(_yearly(product, prices, share, change.avoided))
    return replace(worth, prices=prices, yearly=_total(possible), realised=_total(realised))


def own_prices(prices: Prices, material: str) -> ProductPrices:
    """Give a product's figures: its own where it has any, else the common ones."""
    figures = {key: getattr(prices, key) for key in ProductPrices.__struct_fields__}
    for name, own in prices.products.items():
        if material_key(name) == material_key(material):  # its name may be spelt in several ways
            figures |= {key: value for key, value in asdict(own).items() if value is not None}
    return ProductPrices(**figures)


def _yearly(product: ProductWorth, prices: Prices, extra: Range | None, avoided: Range | None) -> Yearly | None:
    own = own_prices(prices, product.material)
    if own.throughput is None or prices.hours is None:
        return None
    tonnes = own.throughput * prices.hours * product.running_share
    water, off_spec = _times(extra, tonnes), _times(avoided, tonnes)
    efficiency = USUAL_EFFICIENCY if prices.efficiency is None else Range(1, 1, 1) * prices.efficiency
    heat = Range(100 / efficiency.high, 100 / efficiency.mid, 100 / efficiency.low) * (LATENT_HEAT / 3600)  # MWh/t
    energy = _times(water, heat)
    money = (
        _times(water, own.price),
        _times(_times(energy, 1000.0), prices.energy_price),
        _times(off_spec, own.off_spec_cost),
    )
    return Yearly(
        product=water,
        energy=energy,
        off_spec=off_spec,
        product_money=money[0],
        energy_money=money[1],
        off_spec_money=money[2],
        money=_sum(iter(money)),
    )


def _times(amount: Range | None, factor: float | Range | None) -> Range | None:
    return None if amount is None or factor is None else amount * factor


def _sum(amounts: Iterator[Range | None]) -> Range | None:
    given = [amount for amount in amounts if amount is not None]
    return reduce(add, given) if given else None


def _total(parts: list[Yearly | None]) -> Yearly | None:
    given = [part for part in parts if part is not None]
    if not given:
        return None
    return Yearly(**{key: _sum(getattr(part, key) for part in given) for key in Yearly.__struct_fields__})
