"""The raw part of an export: each member's forecast, and novelty. Calibration needs no more."""

import dataclasses
from collections.abc import Callable
from typing import Any

from baselines.backend import tf
from baselines.exports.loading import Export
from biomass.calibration.card import BiomassCard
from biomass.calibration.forecast import Forecast


def signatures(
    bands: int, forecast: Callable[..., Any], novelty: Callable[..., Any]
) -> dict[str, Any]:
    """The two raw signatures, from functions with the same arguments as `RawModel` passes."""
    image = tf.TensorSpec((None, None, bands), tf.float32, "image")
    margin, member = (tf.TensorSpec((), tf.int32, name) for name in ("margin", "member"))
    origin, keys = tf.TensorSpec((2,), tf.int32, "origin"), tf.TensorSpec((None,), tf.int64, "keys")

    def forecast_signature(image: Any, origin: Any, margin: Any, member: Any, keys: Any) -> Any:
        return forecast(image=image, origin=origin, margin=margin, member=member, keys=keys)

    return {
        "forecast": tf.function(
            forecast_signature, input_signature=[image, origin, margin, member, keys]
        ),
        "novelty": tf.function(
            lambda image, margin: novelty(image=image, margin=margin),
            input_signature=[image, margin],
        ),
    }


@dataclasses.dataclass(frozen=True)
class RawModel:
    """An export's raw signatures, for use in a graph. Results are for the inside of `margin`."""

    export: Export[BiomassCard]
    _forecast: Any
    _novelty: Any

    @classmethod
    def of(cls, export: Export[BiomassCard]) -> "RawModel":
        return cls(export, export.function("forecast"), export.function("novelty"))

    @property
    def card(self) -> BiomassCard:
        return self.export.card

    def forecast(self, image: Any, origin: Any, margin: Any, member: Any, keys: Any) -> Forecast:
        """`origin` is the image's corner in the scene, and `keys` are the samples' to be drawn."""
        margin = tf.convert_to_tensor(margin)
        return Forecast(
            **self._forecast(image=image, origin=origin, margin=margin, member=member, keys=keys)
        )

    def novelty(self, image: Any, margin: Any) -> Any:
        return self._novelty(image=image, margin=margin)["novelty"]

    def signatures(self) -> dict[str, Any]:
        """For a new export that holds this one."""
        return signatures(len(self.card.bands), self._forecast, self._novelty)
