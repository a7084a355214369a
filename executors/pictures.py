"""An encoded picture, named by its content."""

import hashlib
import io
import warnings
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import ExifTags, Image, ImageOps
from pydantic_core import core_schema

from strategy_search.executors.errors import BadInput

MAX_PIXELS = 120_000_000
MAX_BYTES = 200 * 2**20
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_SENT_AS_IS_BYTES = 2**20

# MAX_PIXELS is the limit; Pillow's own warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Picture:
    """In JSON a picture is its `path`. Reading one back takes `context={"folder": ...}`, where that path starts."""

    data: bytes = field(repr=False, compare=False)
    digest: str
    format: str
    width: int
    height: int

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read the header only. The bytes stay as they are."""
        if len(data) > MAX_BYTES:
            raise BadInput(f"the picture is over the limit of {MAX_BYTES >> 20} MiB")
        too_large = f"the picture is over the limit of {MAX_PIXELS // 10**6} megapixels"
        try:
            header = Image.open(io.BytesIO(data), formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise BadInput(too_large) from error
        except (OSError, ValueError) as error:
            raise BadInput(f"not a picture in a known format ({', '.join(_FORMATS)})") from error
        if header.width * header.height > MAX_PIXELS:
            raise BadInput(too_large)
        # Phones write JPEGs with extra frames, which Pillow calls MPO.
        kind = "jpeg" if header.format == "MPO" else str(header.format).lower()
        return cls(data, hashlib.sha256(data).hexdigest(), kind, header.width, header.height)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.from_bytes(file.read(min(path.stat().st_size, MAX_BYTES) + 1))
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from error
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from error

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        return cls.from_bytes(_encode(flatten(image), "PNG", compress_level=3))

    @property
    def mime(self) -> str:
        return f"image/{self.format}"

    @property
    def path(self) -> str:
        return f"images/{self.digest}.{self.format}"

    def open(self) -> Image.Image:
        """The picture at full size as a person sees it: upright, 8-bit RGB, on white where it is transparent."""
        try:
            return flatten(ImageOps.exif_transpose(Image.open(io.BytesIO(self.data), formats=_FORMATS)))
        except (OSError, ValueError, SyntaxError) as error:
            raise BadInput(f"the picture is damaged: {error}") from error

    def for_provider(self, max_edge: int) -> "Picture":
        """A plain PNG or JPEG, no longer than `max_edge`, that every provider reads as `open` does."""
        return _for_provider(self, max_edge)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            _validate,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda picture: picture.path, return_schema=core_schema.str_schema()
            ),
        )


def flatten(image: Image.Image) -> Image.Image:
    """Any Pillow mode as 8-bit RGB on white."""
    if image.mode.startswith(("I", "F")):
        # Pillow clips deep samples to 255 instead of scaling them.
        samples = np.asarray(image, dtype=np.float32)
        image = Image.fromarray((samples.clip(0) * (255 / (samples.max() or 1))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    flat = image.convert("RGB")
    flat.info.clear()
    return flat


def _encode(image: Image.Image, kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@lru_cache(maxsize=64)
def _for_provider(picture: Picture, max_edge: int) -> Picture:
    header = Image.open(io.BytesIO(picture.data))
    if (
        picture.format in ("png", "jpeg")
        and header.mode == "RGB"
        and max(header.size) <= max_edge
        and len(picture.data) <= _SENT_AS_IS_BYTES
        and not header.has_transparency_data
        # The base method reads the header alone; PNG's own decodes every pixel first.
        and Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1) == 1
    ):
        return picture
    image = picture.open()
    image.thumbnail((max_edge, max_edge), Image.Resampling.LANCZOS)
    lossless = _encode(image, "PNG", compress_level=3)
    return Picture.from_bytes(lossless if len(lossless) <= _SENT_AS_IS_BYTES else _encode(image, "JPEG", quality=92))


def _validate(value: object, info: core_schema.ValidationInfo) -> Picture:
    if isinstance(value, Picture):
        return value
    folder: Path | None = (info.context or {}).get("folder")
    if folder is None:
        raise ValueError("pictures cannot be given by name here")
    if not isinstance(value, str):
        raise ValueError("should be the path of a picture")
    path = (folder / value.replace("\\", "/")).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ValueError(f"{value!r} is outside the file's own folder")
    try:
        return Picture.from_file(path)
    except BadInput as error:
        raise ValueError(str(error)) from error
