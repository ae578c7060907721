"""Maps a scene with a pixel model."""

import dataclasses

import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters import bands, tiling
from baselines.rasters.grid import grown
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.scene import Scene
from eurosat.maps.exported import LandUseExport
from eurosat.maps.preview import NODATA, UNKNOWN

_SAME_SIZE = 0.2  # Pixels within this share of the model's are not resampled.
_MOST_COARSENESS = 4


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
        found = self.model.signature("tile")(image=self.scene.read(grown(window, card.pixels.halo)))
        classes = np.array(card.codes, np.uint8)[found["probabilities"].argmax(axis=-1)]
        classes[found["is_ood"]] = UNKNOWN
        classes[np.isnan(found["confidence"])] = NODATA
        return {
            "classes": classes,
            "probabilities": np.moveaxis(found["probabilities"], -1, 0),
            "confidence": found["confidence"],
            "ood_score": found["ood_score"],
        }
