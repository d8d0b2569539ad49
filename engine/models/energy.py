"""Moist air, exergy and radiation, on arrays, in °C, %, kPa, kJ and kg. An impossible state gives NaN.

Equation numbers are those of the corn paper. Callers run inside `np.errstate(all="ignore")`.
"""

import importlib.util
from collections.abc import Callable
from functools import cache
from types import ModuleType

import numpy as np

from dryframe.kb.entries import Floats

Amount = Floats | float

ATMOSPHERE = 101.325  # kPa
AIR_HEAT, VAPOUR_HEAT = 1.006, 1.86  # kJ/(kg K)
LATENT_HEAT = 2257.0  # kJ/kg, of water that boils at 100 °C
AIR_CONSTANT = 0.287042  # kJ/(kg K)
VAPOUR_PER_AIR = 0.621945  # the ratio of their molar masses
STEFAN_BOLTZMANN = 5.67e-8  # W/(m² K⁴), and
WIEN = 2897.6  # µm K, both as the paper rounds them
_ZERO = 273.15  # K


def saturation_pressure(temperature: Amount) -> Floats:
    """Of water, or below the triple point of ice, in kPa. It holds from −100 to 200 °C."""
    known = np.where((temperature >= -100) & (temperature <= 200), temperature, np.nan)
    distinct, places = np.unique(known, return_inverse=True)  # a sensor repeats its few readings
    return _elementwise(_psychrolib().GetSatVapPres, distinct)[places].reshape(known.shape) / 1000


def humidity_ratio(temperature: Amount, relative_humidity: Amount, pressure: Amount = ATMOSPHERE) -> Floats:
    """Kilograms of water a kilogram of dry air (equation 8)."""
    vapour = relative_humidity / 100 * saturation_pressure(temperature)
    possible = (relative_humidity >= 0) & (relative_humidity <= 100) & (vapour < pressure)
    return _elementwise(
        _psychrolib().GetHumRatioFromVapPres, np.where(possible, 1000 * vapour, np.nan), 1000 * pressure
    )


def air_density(temperature: Amount, pressure: Amount = ATMOSPHERE) -> Floats:
    """Of dry air, in kg/m³ (equation 7)."""
    return _elementwise(_psychrolib().GetDryAirDensity, _kelvin(temperature) - _ZERO, 1000 * _positive(pressure))


def air_mass_flow(temperature: Amount, speed: Amount, area: Amount) -> Floats:
    """Of dry air, in kg/s, at `speed` (m/s) through `area` (m²) (equation 6)."""
    return air_density(temperature) * speed * _positive(area)


def air_enthalpy(temperature: Amount, ratio: Amount) -> Floats:
    """In kJ a kilogram of dry air, counted from dry air and liquid water at 0 °C."""
    return _elementwise(_psychrolib().GetMoistAirEnthalpy, _kelvin(temperature) - _ZERO, _not_negative(ratio)) / 1000


def air_exergy(
    temperature: Amount,
    ratio: Amount,
    ambient: Amount,
    ambient_ratio: Amount,
    pressure: Amount = ATMOSPHERE,
    ambient_pressure: Amount = ATMOSPHERE,
) -> Floats:
    """Of moist air against the ambient air, in kJ a kilogram of dry air (equation 5)."""
    vapour, ambient_vapour = _not_negative(ratio) / VAPOUR_PER_AIR, _not_negative(ambient_ratio) / VAPOUR_PER_AIR
    compressed = (1 + vapour) * np.log(_positive(pressure) / _positive(ambient_pressure))
    diluted = (1 + vapour) * np.log((1 + ambient_vapour) / (1 + vapour))
    moistened = np.where(vapour > 0, vapour * np.log(vapour / _positive(ambient_vapour)), 0.0)
    thermal = flue_exergy(temperature, ambient, AIR_HEAT + ratio * VAPOUR_HEAT)
    exergy: Floats = thermal + AIR_CONSTANT * _kelvin(ambient) * (compressed + diluted + moistened)
    return exergy


def flue_exergy(temperature: Amount, ambient: Amount, specific_heat: Amount) -> Floats:
    """Of a gas at ambient pressure whose `specific_heat` is in kJ/(kg K), in kJ/kg (equation 9)."""
    hot, cold = _kelvin(temperature), _kelvin(ambient)
    exergy: Floats = _positive(specific_heat) * (hot - cold - cold * np.log(hot / cold))
    return exergy


def exergy_efficiency(air: Amount, flue_in: Amount, flue_out: Amount) -> Floats:
    """Of a heat exchanger, as a fraction, from three flows of exergy in one unit (equation 4)."""
    efficiency = _not_negative(air) / _positive(flue_in - flue_out)
    return np.where(efficiency <= 1, efficiency, np.nan)


def radiant_energy(temperature: Amount, area: Amount = 1.0) -> Floats:
    """Watts from a radiator whose `area` (m²) includes its emissivity (equation 3)."""
    return _positive(area) * STEFAN_BOLTZMANN * _kelvin(temperature) ** 4


def wavelength(temperature: Amount) -> Floats:
    """At which a radiator is brightest, in µm (equation 2)."""
    return WIEN / _kelvin(temperature)


def water_removed(feed: Amount, moisture_in: Amount, moisture_out: Amount) -> Floats:
    """From a mass or flow of wet `feed`, in its unit. Both moistures are in percent on the wet basis."""
    dry_matter = _not_negative(feed) * _positive(100 - _not_negative(moisture_in))
    return feed - dry_matter / _positive(100 - _not_negative(moisture_out))


def energy_per_water(energy: Amount, water: Amount) -> Floats:
    """Kilojoules a kilogram of water removed, from kJ and kg or from kW and kg/s."""
    return _not_negative(energy) / _positive(water)


FUNCTIONS: dict[str, Callable[..., Floats]] = {
    function.__name__: function
    for function in (
        *(saturation_pressure, humidity_ratio, air_density, air_mass_flow, air_enthalpy),
        *(air_exergy, flue_exergy, exergy_efficiency, radiant_energy, wavelength, water_removed, energy_per_water),
    )
}


@cache
def _psychrolib() -> ModuleType:
    """A copy of our own: the library keeps its system of units in a global, which a program around us may set too."""
    spec = importlib.util.find_spec("psychrolib")
    assert spec
    assert spec.loader
    library = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(library)
    library.SetUnitSystem(library.SI)
    return library


def _elementwise(function: Callable[..., float], *amounts: Amount) -> Floats:
    """PsychroLib takes one state at a time, and passes NaN through."""
    return np.asarray(np.frompyfunc(function, len(amounts), 1)(*amounts), float)


def _kelvin(temperature: Amount) -> Floats:
    return _positive(temperature + _ZERO)


def _positive(amount: Amount) -> Floats:
    return np.where(amount > 0, amount, np.nan)


def _not_negative(amount: Amount) -> Floats:
    return np.where(amount >= 0, amount, np.nan)
