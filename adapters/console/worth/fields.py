"""The form's fields: their labels, and how what is typed in them becomes a request."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from starlette.datastructures import FormData

from dryframe.adapters.console.forms import parse_end, text_field
from dryframe.adapters.typed_numbers import parse_amount
from dryframe.engine.analysis.worth.money import check_prices
from dryframe.engine.analysis.worth.result import Prices, ProductPrices
from dryframe.engine.times import parse_time


class Label(NamedTuple):
    """What the form says of a number. Without a unit, it is in the moisture's."""

    words: str
    unit: str
    hint: str = ""


LABELS = {
    "throughput": Label("Dried product", "t/h", "On average, while the dryer runs"),
    "hours": Label("Running time", "h a year"),
    "price": Label("Product's price", "a tonne", "0 if only its dry matter is paid for"),
    "energy_price": Label("Price of heat", "a kWh"),
    "off_spec_cost": Label("Off-specification loss", "a tonne", "By rework or a lower price"),
    "efficiency": Label("Efficiency", "%", "The share of the heat that evaporates water"),
    "response_minutes": Label("Response time", "min", "Until a change of setting shows in the product"),
    "lab_error": Label("Lab's own error", "", "Standard deviation of repeated tests"),
}
DATA_FIELDS = ("source", "start", "end", "commissioned", "response_minutes", "lab_error")  # the rest are prices
_OWN_KEYS = ProductPrices.__struct_fields__


def own_fields(material: str) -> dict[str, str]:
    """Name the fields of one product's own figures, each with its key among the `LABELS`."""
    return {f"{key}:{material}": key for key in _OWN_KEYS}


def typed_fields(form: FormData, materials: list[str]) -> dict[str, str]:
    """Return the fields that are filled in."""
    names = *DATA_FIELDS, *LABELS, "currency", *(name for material in materials for name in own_fields(material))
    return {name: text for name in names if (text := text_field(form, name))}


def prices_of(typed: Mapping[str, str]) -> Prices:
    """Read and check the throughput and the prices."""
    products: dict[str, dict[str, float]] = {}
    for name, text in typed.items():
        key, _, material = name.partition(":")
        if material:
            products.setdefault(material, {})[key] = parse_amount(text, f"{LABELS[key].words} of {material}")
    common: dict[str, Any] = _numbers(typed, [key for key in LABELS if key not in DATA_FIELDS])
    own = {material: ProductPrices(**figures) for material, figures in products.items()}
    prices = Prices(**common, currency=typed.get("currency", ""), products=own)
    check_prices(prices)
    return prices


def request_of(typed: Mapping[str, str]) -> dict[str, Any]:
    """Read the keywords of `Site.worth`. The day named as the end is included."""
    request: dict[str, Any] = {key: parse_time(typed[key]) for key in ("start", "commissioned") if key in typed}
    if "end" in typed:
        request["end"] = parse_end(typed["end"], included=True)
    return request | _numbers(typed, ["response_minutes", "lab_error"]) | {"prices": prices_of(typed)}


def _numbers(typed: Mapping[str, str], keys: list[str]) -> dict[str, float]:
    return {key: parse_amount(typed[key], LABELS[key].words) for key in keys if key in typed}
