"""How pages write numbers."""

import pytest

from dryframe.adapters.console.rendering import amount


@pytest.mark.parametrize(
    ("arguments", "written"),
    [
        ((30.0974, "m3/h"), "30.1 m³/h"),
        ((104.26, "degC"), "104 °C"),
        ((12345.6, "kg/h"), "12346 kg/h"),
        ((9.9996,), "10.0"),
        ((0.00012345,), "0.000123"),
        ((0, "%"), "0 %"),
        ((14.2371, "%", 0.31), "14.24 %"),
        ((14.2371, "%", 2.5), "14.2 %"),
        ((-0.001, "%", 2.5), "0.0 %"),
        ((0.5, "", None, "+"), "+0.500"),
        ((1.234e-30,), "1.23e-30"),
        ((float("nan"), "%"), "–"),
        ((None, "%"), "–"),
    ],
)
def test_an_amount_has_the_digits_that_it_deserves_and_its_unit(arguments, written):
    assert amount(*arguments).replace("\N{NO-BREAK SPACE}", " ") == written
