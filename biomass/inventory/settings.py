"""The settings of totals. They stand apart so that `--help` need not load GeoPandas."""

import dataclasses

from baselines.cli import option
from baselines.errors import UserError
from biomass.inventory.exported import Sampling


@dataclasses.dataclass(frozen=True)
class Totalling(Sampling):
    interval: float = option(0.9, "The intervals' probability.", low=0.5, high=0.999)
    carbon_fraction: float = option(0.47, "Carbon's share of dry biomass.", low=0.01, high=1)
    pixel_size: float | None = option(
        None,
        "A pixel's side in metres, for imagery without a CRS. Parcels then share its coordinates.",
        low=1e-3,
    )

    def check(self) -> None:
        if (self.num_samples + 1) * (1 - self.interval) < 2 - 1e-9:
            needed = round(2 / (1 - self.interval)) - 1
            raise UserError(
                f"A {100 * self.interval:g}% interval needs --num_samples={needed} or more."
            )
