"""Totals the state of Washington from its real inventory plots and a map of tree cover.

python -m benchmarks.washington --data_dir=DATA
"""

import dataclasses
import tempfile
from pathlib import Path

import geopandas
import pandas as pd
import shapely

import biomass
from baselines import cli, compare

_COLUMN = "agb_live_mg_ha"
_ENDS = ("", "_lower", "_upper")


@dataclasses.dataclass(frozen=True)
class WashingtonOptions(cli.Options):
    data_dir: str = cli.option("", "The folder of data sets.", required=True, path=True)


def main(options: WashingtonOptions) -> None:
    folder = Path(options.data_dir, "washington")
    imagery, counties = folder / "tree_cover_5km.tif", geopandas.read_file(folder / "counties.gpkg")
    table = pd.read_csv(folder / "plots.csv")
    places = geopandas.points_from_xy(table["x"], table["y"], crs=counties.crs)
    plots = geopandas.GeoDataFrame(table[[_COLUMN]], geometry=places)
    # The table has no probabilities. A plot stands for about the ground that is nearest to it.
    cells = shapely.voronoi_polygons(shapely.multipoints(plots.geometry), ordered=True)
    state = shapely.simplify(counties.union_all(), tolerance=200)
    nearest = shapely.area(shapely.intersection(shapely.get_parts(cells), state))
    weighted = plots.assign(inclusion_probability=1 / nearest.clip(1))
    rows = [["Each plot counts", "Plots alone (t/ha)", "Model-assisted (t/ha)"]]
    with tempfile.TemporaryDirectory() as work:
        biomass.prepare_data(imagery, plots, Path(work, "data"), label_column=_COLUMN)
        model = biomass.train(Path(work, "data"), Path(work, "run"), "gp")
        for title, own in (("Equally", plots), ("By the ground nearest to it", weighted)):
            flags = {"plots": own, "plot_design": "random", "label_column": _COLUMN}
            project = model.totals(imagery, counties, **flags).project
            rows.append([title])
            for key in ("plots_only_t", "biomass_t"):
                mean, lower, upper = (project[key + end] / project["area_ha"] for end in _ENDS)
                rows[-1].append(f"{mean:.1f} ± {(upper - lower) / 2:.1f}")
    print(compare.markdown(rows))


if __name__ == "__main__":
    cli.run(__doc__, WashingtonOptions(), main)
