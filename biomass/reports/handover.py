"""The files that totals of stock or of change are handed over in."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from baselines import listing, outputs, provenance
from baselines.labels import vectors
from baselines.rasters.inputs.reading import Opened
from biomass.inventory.exported import BiomassExport
from biomass.inventory.tables import Totals
from biomass.reports import summaries

_LAYERS = {"biomass": "totals", "change": "change"}
_MEASUREMENTS = {"Plots": "plots", "Lidar before": "before_lidar", "Lidar after": "after_lidar"}
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj")
# These say where things lie or run, and change no figure.
_NOT_SETTINGS = ("output", "overwrite", "scheduler", "tile_size", "maps_dir")


def _parts(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(listing.files_under(path))
    beside = [path.with_suffix(suffix) for suffix in _SHAPEFILE_PARTS]
    return list(filter(Path.exists, beside)) if path.suffix == ".shp" else [path]


def _hashes(role: str, paths: Sequence[Path]) -> Iterator[list[str]]:
    for path in paths:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        yield [
            role,
            f"{path.absolute().parent.name}/{path.name}" if len(paths) > 1 else path.name,
            digest,
        ]


@dataclasses.dataclass(frozen=True)
class Handover:
    """`name` is what was totalled, and `options` are the script's."""

    name: str
    options: Any

    def _path(self, ending: str = "") -> Path:
        output = Path(self.options.output)
        return output.with_name(f"{output.stem}_{ending}") if ending else output

    def staged(self) -> outputs.Staging:
        own = ("mapped_share", f"{self.name}_t", "co2e_t")
        groups = self._path("groups.csv").name
        results = {
            self._path().name: vectors.replaceable(_LAYERS[self.name], *own),
            **dict.fromkeys((self._path("project.csv").name, groups), provenance.table(*own)),
            self._path("report.html").name: provenance.report,
        }
        unwritten = [] if self.options.group_by else [groups]
        return outputs.staged(self._path().parent, results, self.options.overwrite, unwritten)

    def _inputs(self, model: BiomassExport, scenes: Sequence[Opened]) -> list[list[str]]:
        files = {"Model": [model.path / "saved_model.pb", *sorted(model.path.glob("*/plots.npz"))]}
        roles = ("Imagery",) if len(scenes) == 1 else ("Imagery before", "Imagery after")
        files |= {role: each.scene.files() for role, each in zip(roles, scenes, strict=True)}
        files["Parcels"] = _parts(Path(self.options.parcels))
        for role, flag in _MEASUREMENTS.items():
            if path := getattr(self.options, flag, ""):
                files[role] = _parts(Path(path))
        return [row for role, paths in files.items() for row in _hashes(role, paths)]

    def _settings(self) -> str:
        """The flags. Paths keep only their last part, since the report is for others."""
        shown = []
        for field in dataclasses.fields(self.options):
            value = getattr(self.options, field.name)
            if field.name in _NOT_SETTINGS or value in (None, "", ()):
                continue
            parts = map(str, value if isinstance(value, tuple) else [value])
            is_path = field.metadata["path"] or field.name in ("input", "before", "after")
            shown.append(
                f"--{field.name}={','.join(Path(p).name if is_path else p for p in parts)}"
            )
        return " ".join(shown)

    def write(
        self, work: Path, model: BiomassExport, done: Totals, scenes: Sequence[Opened]
    ) -> list[str]:
        """Writes all files in `work`. Returns the lines to print."""
        from biomass.reports import project_page  # Matplotlib is slow to load.

        output, project, report = map(self._path, ("", "project.csv", "report.html"))
        vectors.write(done.parcels, work / output.name, _LAYERS[self.name], earlier=output)
        outputs.write_csv(work / project.name, done.project.to_frame().T.infer_objects())
        tables = [output, project]
        if done.groups is not None:
            tables.append(self._path("groups.csv"))
            outputs.write_csv(work / tables[-1].name, done.groups)
        unmapped = int((done.parcels["mapped_share"] == 0).sum())
        warnings = list(filter(None, [*(each.warning for each in scenes), done.warning]))
        read = [
            *summaries.of_files(scenes),
            f"  {Path(self.options.parcels).name}: {len(done.parcels):,} parcels, "
            f"{unmapped:,} with no mapped ground",
            *(done.inputs.plots.notes if done.inputs.plots else ()),
        ]
        record = project_page.Record(warnings, read, self._inputs(model, scenes), self._settings())
        project_page.write(work / report.name, model, done, record)
        return [
            *warnings,
            *summaries.of_project(model, done),
            *read,
            f"Totals: {', '.join(map(str, tables))}",
            f"Report: {report}",
        ]
