"""What a project's report says of its method and its limits, in plain words."""

from biomass.inventory.exported import BiomassExport
from biomass.inventory.tables import CO2_PER_CARBON, Totals

# A paragraph, or a formula in a list of its own.
Text = list[str | list[str]]


def _model(model: BiomassExport, done: Totals) -> Text:
    kind = (
        "A Gaussian process"
        if model.card.method == "gp"
        else f"A neural network ({model.card.method})"
    )
    bands = ", ".join(band.name for band in model.bands)
    return [
        f"{kind} estimates the above-ground biomass of every {done.inputs.parcels.pixel_metres:.3g} m "
        f"pixel from the bands {bands}. A parcel's total adds up its pixels, each by the "
        "ground area that lies inside. Errors are shared between nearby pixels and across the "
        "region, so they do not simply average out, and the interval allows for that.",
        ["T = Σᵢ aᵢ mᵢ", "Var(T) = Σᵢ Σⱼ aᵢ aⱼ Cov(eᵢ, eⱼ)"],
        "Here a is a pixel's area in the parcel, m its estimate and e that estimate's error.",
    ]


def _survey(done: Totals) -> Text:
    assert done.estimates.survey and done.plots is not None
    survey, trained = done.estimates.survey, int(done.plots["trained"].sum())
    design = survey.design
    return [
        f"The {len(design.weights):,} plots in the project were declared a probability sample "
        f"(strata: {design.strata.max() + 1:,}; independent units: {design.clusters.max() + 1:,}). "
        "The project's total is the model-assisted regression estimate (Särndal, Swensson and "
        "Wretman 1992). It holds whatever the model's bias, and covers the whole area: ground "
        "without imagery takes the map's mean, and the plots correct that too. "
        + f"{trained:,} plots trained the model, and enter by estimates made without them. "
        * bool(trained)
        + "The parcels are then adjusted so that they add up to the project.",
        [
            "T = A [ȳ + b (M − m̄)]",
            "Var(T) = A² (n − 1)/(n − 2) Σₕ nₕ/(nₕ − 1) Σₖ (uₕₖ − ūₕ)²",
            f"interval = T ± t √Var(T), with {survey.assisted.degrees:,} degrees of freedom",
        ],
        "A is the project's area and M the map's mean over it. Over the n plots, ȳ and m̄ are the "
        "weighted means of the measurements and of the map, and b is the slope of one on the "
        "other. Stratum h has nₕ units, and u is a unit's weighted residual from that line. The "
        "plots were tested against the project's imagery and extent, but no test can prove that "
        "they were placed at random.",
    ]


def method(model: BiomassExport, done: Totals) -> Text:
    text, found = [*_model(model, done), *done.remarks], done.estimates
    if (done.plots is not None or found.anchors) and model.card.probabilistic:
        which = "Field plots" if done.plots is not None else "The plots that trained the model"
        text.append(
            f"{which} correct the map by simple kriging: a plot's error is carried to the ground "
            "around it and to the region, as far as errors are shared."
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
    beyond = int(done.parcels["beyond_checked_area"].sum())
    whole = ", and the project's," if done.project["beyond_checked_area"] else ""
    return f"The model's intervals were checked on {areas}." + (
        f" Those of {beyond:,} larger parcels{whole} rest partly on a prior for how far errors reach."
        * bool(beyond or whole)
    )


def left_out(model: BiomassExport, done: Totals) -> Text:
    unmapped = not done.estimates.survey and done.project["mapped_share"] < 1
    return [
        checked(model, done),
        *[
            f"The {1 - done.project['mapped_share']:.1%} of the project without imagery is not counted."
        ]
        * unmapped,
        "The totals leave out roots, soil, dead wood and litter, unless the measurements include "
        "them. The intervals leave out error that all measurements share, such as that of "
        "allometric equations, and doubt about the carbon fraction. They take the measurements "
        "and the imagery to be of one time.",
        "This report does not by itself meet any carbon standard or methodology.",
    ]
