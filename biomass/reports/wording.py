"""What a project's report says of its method and its limits, in plain words."""

from biomass.inventory.exported import BiomassExport
from biomass.inventory.tables import CO2_PER_CARBON, Totals

# A paragraph, or a formula in a list of its own.
Text = list[str | list[str]]
_TOTAL = ["T = Σᵢ aᵢ mᵢ", "Var(T) = Σᵢ Σⱼ aᵢ aⱼ Cov(eᵢ, eⱼ)"]
_SPREAD = "Σₕ nₕ/(nₕ − 1) Σₖ (uₕₖ − ūₕ)²"
_REGRESSION: Text = [
    ["T = A [ȳ + b (M − m̄)]", f"Var(T) = A² (n − 1)/(n − 2) {_SPREAD}", "interval = T ± t √Var(T)"],
    "A is the project's area and M the map's mean over it. Over the n plots, ȳ and m̄ are the "
    "weighted means of the measurements and of the map, and b is the slope of one on the other. "
    "Stratum h has nₕ units, and u is a unit's weighted residual from that line.",
]
_DIFFERENCE: Text = [
    [
        "T = A (M + ȳ − m̄)",
        f"Var(T) = A² {_SPREAD}",
        "interval = T ± t √Var(T), and |g| (2t² + 1)/6 √Var(T) further on the side of g",
    ],
    "A is the project's area. M is the mean over it of the map of change, with what does not stand "
    "out from the noise set to 0. Over the plots, ȳ and m̄ are the weighted means of the measured "
    "change and of that map. Stratum h has nₕ units, u is a unit's weighted residual, and g is the "
    "skewness of their sum.",
]


def _model(model: BiomassExport, done: Totals) -> Text:
    method, metres = model.card.method, done.inputs.parcels.pixel_metres
    kind = "A Gaussian process" if method == "gp" else f"A neural network ({method})"
    bands = ", ".join(band.name for band in model.bands)
    dates = " It maps both dates, and change is after less before." * (done.name == "change")
    return [
        f"{kind} estimates the above-ground biomass of every {metres:.3g} m pixel from the bands "
        f"{bands}.{dates} A parcel's total adds up its pixels, each by the ground area that lies "
        "inside. Errors are shared between nearby pixels and across the region, so they do not "
        "simply average out, and the interval allows for that.",
        _TOTAL,
        "Here a is a pixel's area in the parcel, m its estimate and e that estimate's error.",
    ]


def _survey(done: Totals) -> Text:
    assert done.estimates.survey and done.plots is not None
    survey, is_change = done.estimates.survey, done.name == "change"
    design, trained = survey.design, int(done.plots["trained"].sum())
    held_out = f"{trained:,} plots trained the model, and enter by estimates made without them. "
    return [
        f"The {len(design.weights):,} plots in the project were declared a probability sample "
        f"(strata: {design.strata.max() + 1:,}; independent units: {design.clusters.max() + 1:,}). "
        f"The project's total is the model-assisted {'difference' if is_change else 'regression'} "
        "estimate (Särndal, Swensson and Wretman 1992). It holds whatever the model's bias, and "
        "covers the whole area: ground without imagery takes the map's mean, and the plots correct "
        f"that too. {held_out * bool(trained)}The parcels are then adjusted so that they add up to "
        "the project.",
        *(_DIFFERENCE if is_change else _REGRESSION),
        f"Student's t has {survey.assisted.degrees:,} degrees of freedom. The plots were tested "
        "against the project's imagery and extent, but no test can prove that they were placed at "
        "random.",
    ]


def method(model: BiomassExport, done: Totals) -> Text:
    text, found = [*_model(model, done), *done.remarks], done.estimates
    if found.pull and model.card.probabilistic:
        text.append(
            "Measurements on this ground correct the map by simple kriging: the error at each is "
            "carried to the ground around it and to the region, as far as errors are shared."
        )
    if found.survey:
        text += _survey(done)
    else:
        text.append(
            "No probability sample was declared, so the project's interval rests on the model."
        )
    text.append(
        f"Carbon is {done.settings.carbon_fraction:g} of the biomass, and CO2e is 44/12 "
        f"({CO2_PER_CARBON:.3f}) times the carbon."
    )
    return text


def checked(model: BiomassExport, done: Totals) -> str:
    """Which areas the model's intervals were checked on."""
    side = model.checked_side
    if not side:
        return "The model's intervals were not calibrated."
    hectares = (side * done.inputs.parcels.pixel_metres) ** 2 / 1e4
    areas = "single pixels" if side == 1 else f"squares of up to {hectares:,.4g} ha"
    if done.name == "change":
        return f"The model's intervals were checked for one date, on {areas}."
    beyond = int(done.parcels["beyond_checked_area"].sum())
    larger = [f"{beyond:,} of the parcels"] * bool(beyond)
    larger += ["the project"] * bool(done.project["beyond_checked_area"])
    prior = f" For {' and '.join(larger)}, they rest partly on a prior for how far errors reach."
    return f"The model's intervals were checked on {areas}." + prior * bool(larger)


def left_out(model: BiomassExport, done: Totals) -> Text:
    text: Text = [checked(model, done)]
    if not done.estimates.survey and (gap := 1 - done.project["mapped_share"]) > 0:
        when = " at both dates" * (done.name == "change")
        text.append(f"The {gap:.1%} of the project that is not mapped{when} is not counted.")
    return [
        *text,
        "The totals leave out roots, soil, dead wood and litter, unless the measurements include "
        "them. The intervals leave out error that all measurements share, such as that of "
        "allometric equations, and doubt about the carbon fraction. They take the measurements "
        "and the imagery to be of one time.",
        "This report does not by itself meet any carbon standard or methodology.",
    ]
