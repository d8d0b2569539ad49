"""The picture of what an estimate is worth: today's moisture against its limits, and the achievable one."""

import numpy as np
from markupsafe import Markup

from dryframe.adapters.reports.axes import Axis
from dryframe.adapters.reports.chart import Band, ChartLayer, Line, draw
from dryframe.adapters.reports.worth_wording import ProductWords

_HEADROOM = 1.08


def distribution_chart(words: ProductWords) -> Markup | None:
    """Draw how often each moisture occurs, if the product has enough lab results for that."""
    product = words.product
    if (found := product.distribution) is None:
        return None
    x = np.array(found.moisture)
    today, achievable, before = (
        None if curve is None else 100 * np.array(curve) for curve in (found.today, found.achievable, found.before)
    )
    top = _HEADROOM * max(float(curve.max()) for curve in (today, achievable, before) if curve is not None)
    layers: list[ChartLayer] = []
    if before is not None:
        layers.append(Line("Before commissioning", x, before, "dotted", tone="normal"))
    if today is not None:
        layers += [Band("Today", x, 0 * x, today), Line("", x, today, tone="muted")]
    if achievable is not None:
        layers.append(Line("Achievable with the estimate", x, achievable, tone="measured"))
    for name, limit, tone in (("Too dry", product.dry_limit, "muted"), ("Too wet", product.wet_limit, "bad")):
        if limit is not None:
            label = f"{name} past {limit:.4g} {words.worth.symbol}"
            layers.append(Line(label, [limit, limit], [0, top], "dashed", tone="bad" if tone == "bad" else "muted"))
    step = f"{found.step:g} {words.worth.symbol}".strip()
    return draw(
        f"How often each moisture of {words.name} occurs",
        layers,
        Axis(f"Moisture, {words.worth.unit_words}", (x.item(0), x.item(-1))),
        Axis(f"% of {words.counted}, per {step} of moisture", (0.0, top)),
        height=200,
    )
