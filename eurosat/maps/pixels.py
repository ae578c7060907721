"""Maps a scene with a pixel model."""

import dataclasses

import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters import bands, tiling
from baselines.rasters.grid import grown, tiles
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.scene import Scene
from eurosat.maps.exported import LandUseExport
from eurosat.maps.preview import NODATA, UNKNOWN

_SAME_SIZE = 0.2  # Pixels within this share of the model's are not resampled.
_MOST_COARSENESS = 4
_BLOCK = 172  # Small enough for the caches, and a sixth of a tile.
_STEPS = 2**16  # Of a probability. Finer digits would only make its file large and slow.


def open_scene(model: LandUseExport, imagery: Imagery) -> Opened:
    """The user's imagery at the model's resolution. Refuses it in other units."""
    card = model.card
    assert card.pixels
    opened = reading.open_scene(imagery, model.bands, card.pixels.compositing)
    grid = opened.scene.grid.north_up()
    native, learnt = grid.pixel_metres(), card.chip_metres
    if native and learnt and native > _MOST_COARSENESS * learnt:
        raise UserError(
            f"The scene's pixels are {native:.3g} m, too coarse for a model of {learnt:.3g} m "
            "pixels. Use finer imagery."
        )
    warning = bands.compare(model.bands, opened.scene.sample_pixels())
    return Opened(opened.scene.on(grid.at_resolution(learnt, _SAME_SIZE)), opened.files, warning)


@dataclasses.dataclass(frozen=True)
class Job:
    model: LandUseExport
    scene: Scene

    def __call__(self, window: Window) -> tiling.Arrays:
        card = self.model.card
        assert card.pixels
        halo, shape = card.pixels.halo, (window.height, window.width)
        tile, image = self.model.signature("tile"), self.scene.read(grown(window, halo))
        probabilities = np.full((len(card.classes), *shape), np.nan, np.float32)
        scores, classes = probabilities[0].copy(), np.full(shape, NODATA, np.uint8)
        for block in tiles(shape, _BLOCK):
            rows, columns = block.toslices()
            around = image[
                rows.start : rows.stop + 2 * halo, columns.start : columns.stop + 2 * halo
            ]
            if np.isnan(around[..., 0]).all():
                continue
            found = tile(image=around)
            rounded = np.round(found["probabilities"] * _STEPS) / _STEPS
            probabilities[:, rows, columns] = np.moveaxis(rounded, -1, 0)
            scores[rows, columns] = found["ood_score"]
            classes[rows, columns] = np.take(card.codes, rounded.argmax(axis=-1))
        classes[scores > self.model.calibration.ood_threshold] = UNKNOWN
        classes[np.isnan(scores)] = NODATA
        maps = {"classes": classes, "probabilities": probabilities, "ood_score": scores}
        return maps | {"confidence": probabilities.max(axis=0)}
