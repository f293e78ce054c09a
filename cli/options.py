"""Typer option types that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from inference.profiles import BASELINE_NAMES, DETECTOR_NAMES, PROFILES, QUALITY_FILTER_NAMES
from inference.runtime.devices import DEVICE_NAMES

ProfileName = StrEnum("ProfileName", list(PROFILES))  # type: ignore[misc]
DetectorName = StrEnum("DetectorName", DETECTOR_NAMES)  # type: ignore[misc]
QualityFilterName = StrEnum("QualityFilterName", QUALITY_FILTER_NAMES)  # type: ignore[misc]
BaselineName = StrEnum("BaselineName", BASELINE_NAMES)  # type: ignore[misc]
DeviceName = StrEnum("DeviceName", DEVICE_NAMES)  # type: ignore[misc]
DeviceOption = Annotated[
    DeviceName | None, typer.Option(help="By default a GPU, if there is one.", case_sensitive=False)
]
ProfileOption = Annotated[
    ProfileName | None, typer.Option("--profile", help="The inference profile.", case_sensitive=False)
]
DetectorsOption = Annotated[
    list[DetectorName] | None, typer.Option("--detector", help="For the paper profile. May be repeated.")
]
QualityFilterOption = Annotated[
    QualityFilterName | None, typer.Option("--sieve", help="The paper profile's quality filter.", metavar="NAME")
]
ClassifierOption = Annotated[
    BaselineName | None, typer.Option("--classifier", help="A baseline classifier written by `train`.", metavar="NAME")
]
ModelDirectoryOption = Annotated[
    Path | None, typer.Option("--models", help="A directory written by `train`, instead of the bundled models.")
]
NameFieldOption = Annotated[str | None, typer.Option(help="The field that names each region.")]
DistrictsOption = Annotated[
    Path | None, typer.Option("--districts", help="Polygons of the districts, which group regions.")
]
CrsOption = Annotated[str | None, typer.Option(help="The coordinate system of files that state none.")]
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="0 selects any free port.")]
UndoOption = Annotated[bool, typer.Option("--undo", help="Include the events in the counts again.")]
