"""List the photos and videos under directories, and give a reason for every other file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from inference.imaging.image_decoding import IMAGE_FORMATS, IMAGE_SUFFIXES

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".ogv", ".flv", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".mjpeg", ".mjpg"),
)
ANNOTATED_STEM_SUFFIX = ".faces"


@dataclass
class MediaListing:
    paths: list[Path] = field(default_factory=list)
    skip_reasons: dict[Path, str] = field(default_factory=dict)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def list_media_files(sources: Sequence[Path], *, skip_annotated: bool) -> MediaListing:
    """List the files among `sources`, and the photos and videos under the directories among them, each once."""
    listing = MediaListing()

    def record_error(error: OSError) -> None:
        listing.skip_reasons[Path(error.filename)] = str(error.strerror)

    for source in sources:
        if not source.is_dir():
            listing.paths.append(source)
            continue
        paths = [directory / name for directory, _, names in source.walk(on_error=record_error) for name in names]
        for path in sorted(paths):
            if reason := _find_skip_reason(path, skip_annotated):
                listing.skip_reasons[path] = reason
            else:
                listing.paths.append(path)
    listing.paths = list(dict.fromkeys(listing.paths))
    return listing


def _find_skip_reason(path: Path, skip_annotated: bool) -> str | None:
    if not path.is_file():
        return "it is not a regular file"
    if path.name.startswith("."):
        return "it is hidden"
    if skip_annotated and path.stem.endswith(ANNOTATED_STEM_SUFFIX):
        return "it is an earlier output of --draw"
    if is_video(path) or path.suffix.lower() in IMAGE_SUFFIXES:
        return None
    try:  # an unknown suffix, so the header decides
        Image.open(path, formats=IMAGE_FORMATS).close()
    except Image.DecompressionBombError:
        return None  # decoding reports its size
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or f"it is not a video or a photo in {', '.join(IMAGE_FORMATS)}"
    return None
