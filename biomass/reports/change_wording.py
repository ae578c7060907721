"""What a report of change says was estimated, and what assumed."""

from biomass.dates import fitting
from biomass.dates.fitting import Fit
from biomass.inventory.project import Project
from biomass.kriging.moments import SCALES


def _brightness(fit: Fit, asked: bool) -> str:
    if fit.matched:
        return (
            "Estimated: each band of the second date was put on the first date's brightness, by "
            f"the ground that did not change. That moved mean change by {-fit.effect:+.1f} t/ha."
        )
    reason = " Too little ground looks the same at both dates to match them by." * asked
    return f"Assumed: the two dates are equally bright.{reason}"


def _persistence(fit: Fit, project: Project) -> str:
    disturbed = "Ground that the maps show as felled, burnt or newly grown keeps no local error."
    if fit.correlations is None:
        return (
            "Assumed: no local error lasts from one date to the other, since there is too little "
            "undisturbed ground to tell. That errs on the wide side."
        )
    sides = (f"{scale * project.parcels.pixel_metres:,.0f} m" for scale in SCALES)
    pairs = zip(fit.correlations[:-1], sides, strict=False)
    listed = ", ".join(f"{value:.2f} from {side} up" for value, side in pairs)
    source = "repeat lidar" if fit.lidar else "the two images"
    plots = " The remeasured plots then rescaled each scale's variance." * bool(project.plots)
    return (
        f"Estimated from {source} on undisturbed ground: the correlation between the two dates' "
        f"errors is {listed}.{plots} {disturbed}"
    )


def _growth(fit: Fit, project: Project) -> str:
    years = fit.difference.pair.years
    span = (
        f"{years:.3g} years" if years else f"{fitting.ASSUMED_YEARS:g} years (no dates are known)"
    )
    measured = " Measurements at both dates narrow that." * bool(project.plots or fit.lidar)
    return (
        f"Assumed: over {span}, the whole forest may have changed in a way that the imagery does "
        f"not show, with a standard deviation of {fit.difference.growth:.3g} t/ha.{measured} The "
        "model's regional bias is taken to be the same at both dates."
    )


def remarks(fit: Fit, project: Project, match_brightness: bool) -> tuple[str, ...]:
    return _brightness(fit, match_brightness), _persistence(fit, project), _growth(fit, project)
