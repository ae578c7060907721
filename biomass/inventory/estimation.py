"""Estimates every area's total, of stock or of change, from a map and any plots."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.spatial
import scipy.special

from baselines.labels.parcels import Parcels
from baselines.rasters.tiling import Workplace
from biomass.inventory import sums, survey
from biomass.inventory.plots import Plots
from biomass.inventory.settings import Totalling
from biomass.inventory.sums import ESTIMATE, FIRST_QUANTILE, MAPPED, Source, Sums
from biomass.inventory.survey import Survey
from biomass.kriging import beliefs
from biomass.kriging.anchors import Placed
from biomass.kriging.beliefs import Beliefs
from biomass.kriging.conditioning import Kriging, Observations, Pull
from biomass.kriging.errors import Errors
from biomass.kriging.moments import Moments

# Of the logarithm of each scale's variance: at a site that is new to a model, and for a change,
# whose scales were measured on the scene itself.
_SCALE_DOUBT, _CHANGE_SCALE_DOUBT = 0.45, 0.2
_SAME_PLACE = 0.6  # Pixels from the centre of a pixel that trained the model, on each axis.
_SHARED_IN_GAPS = 0.25  # The share of a gap's variance that all gaps have in common.
_NOWHERE = np.zeros((0, 2))


@dataclasses.dataclass(frozen=True)
class AtPlots:
    """What the plots `measured`, the map's `estimates` without them, and which `trained` it."""

    measured: np.ndarray
    estimates: np.ndarray
    trained: np.ndarray


@dataclasses.dataclass(frozen=True)
class Estimates:
    """A row for each of the parcels' areas, in tonnes.

    Attributes:
        planes: The first columns of `Sums.planes`.
        mean: The estimates.
        bounds: `[rows, 2]`, of their intervals.
        draw: Gives samples, `[rows, S]`.
        at_plots: If there were plots.
        survey: If they were a probability sample. The totals then include unmapped ground.
        pull: Of all measurements on the map, those that trained the model too.
    """

    planes: np.ndarray
    mean: np.ndarray
    bounds: np.ndarray
    draw: Callable[[], np.ndarray]
    at_plots: AtPlots | None = None
    survey: Survey | None = None
    pull: Pull | None = None


def _compare(
    plots: Plots, measured: np.ndarray, moments: Moments, anchors: Placed | None
) -> tuple[AtPlots, Observations]:
    """The map at the plots, and all that is to be conditioned on."""
    estimates, trained = moments.mean.copy(), np.zeros(len(measured), bool)
    if anchors is None:
        return AtPlots(measured, estimates, trained), Observations(
            plots.pixels, measured - estimates, moments
        )[moments.valid]
    distances, nearest = scipy.spatial.KDTree(anchors.places).query(plots.places, p=np.inf)
    trained = (distances <= _SAME_PLACE) & moments.valid
    estimates[trained] += anchors.unlearning[nearest[trained]]
    factors = moments.factors.copy()
    factors[trained] = anchors.observations.moments.factors[nearest[trained]]
    given = Observations(
        plots.pixels, measured - estimates, dataclasses.replace(moments, factors=factors)
    )
    others = np.setdiff1d(np.arange(len(anchors.places)), nearest[trained])
    return AtPlots(measured, estimates, trained), given[moments.valid] + anchors.observations[
        others
    ]


def _kriging(
    observed: Observations | None, at_plots: AtPlots | None, signed: bool
) -> Kriging | None:
    if not observed or not observed.moments.variance.any():
        return None
    # The plots that trained the model have already had their say on its scales.
    if at_plots is None or at_plots.trained[np.isfinite(at_plots.estimates)].all():
        return Kriging.of(observed)
    new = observed[np.flatnonzero(~at_plots.trained[np.isfinite(at_plots.estimates)])]
    doubt = _CHANGE_SCALE_DOUBT if signed else _SCALE_DOUBT
    return Kriging.of(observed, new.variance_factors(doubt))


def _with_gaps(errors: Errors, parcels: Parcels, stddevs: np.ndarray) -> Errors:
    """Adds the error of filling unmapped ground, which has `stddevs` if it moves as one."""
    private = errors.private.copy()
    private[:, 0] += (1 - _SHARED_IN_GAPS) * parcels.upwards(stddevs[: parcels.count] ** 2)
    common = errors.common.copy()
    common[:, -1] = np.sqrt(_SHARED_IN_GAPS) * stddevs
    return Errors(private, errors.fields, common)


def _adding_up(believed: Beliefs, parcels: Parcels) -> Beliefs:
    """Makes the covariances of parcels that do not overlap add up to the whole's variance.

    They lack the little that neighbours share through dropped nodes of the finest lattice.
    """
    own, whole = believed.with_whole[: parcels.count], believed.variance[-1]
    apart = np.isclose(parcels.hectares[: parcels.count].sum(), parcels.hectares[-1], rtol=1e-3)
    if not (apart and own.sum() > 0):
        return believed
    return dataclasses.replace(believed, with_whole=parcels.upwards(own * whole / own.sum()))


def _not_negative(mean: np.ndarray, parcels: Parcels) -> np.ndarray:
    """Raises parcels to 0 at the others' cost, so that they still add up."""
    own = mean[: parcels.count]
    if not (own < 0).any():
        return mean
    raised = np.maximum(own, 0)
    raised *= max(own.sum(), 0) / (raised.sum() or 1)
    return np.maximum(mean + parcels.upwards(raised - own), 0)


def _survey(
    found: Sums, parcels: Parcels, plots: Plots, at_plots: AtPlots, places: np.ndarray, signed: bool
) -> Survey:
    """Gaps in the map are filled with its mean."""
    assert plots.design is not None
    fill, count = found.guide_total / (found.planes[-1, MAPPED] or 1), len(places)
    guide, inside = np.nan_to_num(found.guides[:, 0], nan=fill), plots.in_project
    warning = survey.check_is_random(
        plots.design,
        np.column_stack([guide[count:], plots.places])[inside],
        np.column_stack([guide[:count], places]),
    )
    held_out = guide[count:] + np.nan_to_num(at_plots.estimates - found.probes.mean[count:])
    measured, hectares = at_plots.measured[inside], parcels.hectares[-1]
    done = Survey.of(plots.design, measured, held_out[inside], fill, hectares, signed)
    return dataclasses.replace(done, warning=warning)


def estimate(
    source: Source,
    parcels: Parcels,
    plots: Plots | None,
    anchors: Placed | None,
    settings: Totalling,
    place: Workplace,
    signed: bool = False,
) -> Estimates:
    """With `signed` the source is a change, and each plot's last value less its first is that."""
    places = (
        parcels.random_places(survey.PROBES, np.random.default_rng(0))
        if plots and plots.design
        else _NOWHERE
    )
    of_plots = plots.places if plots else _NOWHERE
    probes, observed_pixels = (
        np.floor(np.concatenate(parts)).astype(int)
        for parts in ([places, of_plots], [of_plots, anchors.places if anchors else _NOWHERE])
    )
    found = sums.gather(source, parcels, probes, observed_pixels, settings.tile_size, place)
    observed, at_plots, surveyed = anchors.observations if anchors else None, None, None
    if plots:
        measured = plots.values[:, -1] - signed * plots.values[:, 0]
        at_plots, observed = _compare(plots, measured, found.probes[len(places) :], anchors)
    mean, errors = found.planes[:, ESTIMATE], found.errors
    kriging = _kriging(observed, at_plots, signed)
    if plots and plots.design and at_plots:
        surveyed = _survey(found, parcels, plots, at_plots, places, signed)
        fill = mean[-1] / (found.planes[-1, MAPPED] or 1)
        gaps = np.maximum(parcels.hectares - found.planes[:, MAPPED], 0)
        mean, errors = (
            mean + fill * gaps,
            _with_gaps(errors, parcels, gaps * at_plots.measured.std()),
        )
    believed = Beliefs.of(mean, errors, kriging)
    levels = np.array([1 - settings.interval, 1 + settings.interval]) / 2
    if surveyed:
        stddev = surveyed.assisted.half_width(settings.interval) / scipy.special.ndtri(levels[1])
        believed = _adding_up(believed, parcels).with_whole_as(surveyed.assisted.value, stddev**2)
    lowest = -np.inf if signed else 0.0
    if not signed:
        believed = dataclasses.replace(believed, mean=_not_negative(believed.mean, parcels))
    curves = beliefs.shapes(found.planes[:, FIRST_QUANTILE:], believed.variance)
    if surveyed:
        curves[-1] = beliefs.SCORES
    bounds = believed.quantiles(curves, levels)
    if surveyed:
        bounds[-1] = surveyed.assisted.bounds(settings.interval)
    count = settings.sampling.num_samples
    return Estimates(
        found.planes[:, :FIRST_QUANTILE],
        believed.mean,
        np.maximum(bounds, lowest),
        lambda: np.maximum(believed.samples(curves, count, settings.seed), lowest),
        at_plots,
        surveyed,
        kriging.pull() if kriging else None,
    )
