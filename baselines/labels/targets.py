"""What labels measure, and in which unit."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from baselines.errors import UserError

# Each unit in tonnes a hectare, metres or tonnes. Letter case is ignored, so mg is a megagram.
_TONNES = {
    **dict.fromkeys(("t", "mg", "tonne", "tonnes", "ton", "tons"), 1.0),
    "kg": 1e-3,
    "g": 1e-6,
}
_HECTARES = {"ha": 1.0, "hectare": 1.0, "m2": 1e-4, "sqm": 1e-4, "km2": 100.0}
_METRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **{"cm": 0.01, "ft": 0.3048, "feet": 0.3048},
}
_DENSITY = re.compile(
    rf"(?<![a-z])(?P<mass>{'|'.join(_TONNES)})_?(?:c|co2e?|dm)?_?(?:per_)?(?P<area>{'|'.join(_HECTARES)})(?:_?1)?$"
)
_ACRES = re.compile(r"(?<![a-z])(tons?|t|lbs?)_?(per_)?ac(re)?(_?1)?$")
_CARBON = re.compile(
    r"carbon|co2|(?<![a-z])(agcd?|acd|agb_?c|(t|mg|kg|g)_?c(ha|m2)?|c(?=_(t|mg|kg|stock)))(?![a-z])"
)
_NOT_BIOMASS = ("carbon", "co2", "soil", "yield")  # They come in the same units.


def spelling(text: object) -> str:
    """One spelling for a header or a unit: `AGB (Mg / ha)` is `agb_mg_ha`."""
    plain = str(text).lower().translate(str.maketrans("²¹⁻", "21-"))
    return re.sub(r"[\W_]+", "_", plain).strip("_").replace("m_2", "m2")


@dataclasses.dataclass(frozen=True)
class Unit:
    """`size` is in t/ha for a density, in metres for a length, and in tonnes for a mass."""

    text: str
    kind: str
    size: float


def unit_in(text: str) -> Unit | None:
    """The unit that `text` is or ends in, if we know it."""
    spelt = spelling(text)
    if density := _DENSITY.search(spelt):
        mass, area = density["mass"], density["area"]
        return Unit(
            f"{mass.replace('mg', 'Mg')}/{area}", "density", _TONNES[mass] / _HECTARES[area]
        )
    if _ACRES.search(spelt):  # A ton may be short or metric, so these are not converted.
        return Unit(text, "weight an acre", 1.0)
    last = spelt.rpartition("_")[2]
    if last in _METRES:
        return Unit(last, "length", _METRES[last])
    return Unit(last, "mass", _TONNES[last]) if last in ("kg", "t", "mg", "tonnes") else None


def is_carbon(text: str) -> bool:
    return bool(_CARBON.search(spelling(text)))


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    unit: str

    @property
    def tonnes_per_hectare(self) -> float | None:
        """What one unit is in t/ha of dry biomass, or None if this is not known to be biomass."""
        unit = unit_in(self.unit)
        other = any(word in self.name.lower() for word in _NOT_BIOMASS) or is_carbon(self.unit)
        return unit.size if unit and unit.kind == "density" and not other else None


def factor(stated: str, wanted: str, subject: object) -> float:
    """What turns values in the unit that a file `stated` into the `wanted` one."""
    own, other = unit_in(stated), unit_in(wanted)
    if not own or not other:
        return 1.0
    if own.kind != other.kind:
        raise UserError(
            f"{subject} is in {stated}, which cannot be turned into {wanted}. Convert the labels, "
            "or correct --target_unit."
        )
    return own.size / other.size


def common_unit(stated: Mapping[str, str], wanted: str) -> str:
    """The unit for all files, given what each `stated`. Refuses what cannot be converted."""
    named = {subject: unit for subject, unit in stated.items() if unit}
    kinds = {(unit_in(unit) or Unit("", spelling(unit), 1.0)) for unit in named.values()}
    mixed = len({(unit.kind, round(unit.size, 9)) for unit in kinds}) > 1
    unknown = any(not unit.text for unit in kinds)
    if mixed and (unknown or (len(named) < len(stated) and not wanted)):
        listed = {unit or "no stated unit": subject for subject, unit in stated.items()}
        raise UserError(
            f"The labels mix units: {'; '.join(f'{s} is in {u}' for u, s in listed.items())}. "
            "Convert them to one, or give --target_unit for files that state none."
        )
    return wanted or next(iter(named.values()), "")


def target_of(name: str, unit: str, titles: Sequence[str]) -> Target:
    """The target, from the user's `name` and the `titles` that the labels bear in their files."""
    carbon = [title for title in titles if is_carbon(title)]
    if carbon and len(carbon) < len(titles) and not is_carbon(name):
        other = next(title for title in titles if title not in carbon)
        raise UserError(f"The labels mix carbon ({carbon[0]}) with {other}. Convert them to one.")
    if carbon and name and Target(name, "t/ha").tonnes_per_hectare:
        raise UserError(
            f"The labels hold carbon ({carbon[0].strip()}), which is about half of {name}. Divide "
            "them by the carbon fraction and rename them, or pass --target_name=carbon."
        )
    unit = unit or ("t/ha" if name == "biomass" else "")
    if carbon or is_carbon(unit):
        return Target(name or ("co2" if "co2" in "".join(carbon).lower() else "carbon"), unit)
    fits = Target("", unit).tonnes_per_hectare is not None
    return Target(name or ("biomass" if fits else "target"), unit)
