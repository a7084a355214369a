"""An encoded picture, named by its content."""

import hashlib
import io
import stat
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, JpegImagePlugin
from pydantic_core import core_schema

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import named_by_path

MAX_PIXELS = 120_000_000
MAX_BYTES = 200 * 2**20
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_SENT_AS_IS_BYTES = 2**20
_STRAY_PIXELS = 0.0005
_PLAIN_CHUNKS = tuple(
    name.encode() for name in ("IHDR", "IDAT", "IEND", "pHYs", "sRGB", "gAMA", "cHRM", "sBIT", "bKGD")
)
_QUALITY = 92
_SLOW_TO_COMPRESS_PIXELS = 1_000_000
# Servers of open models refuse a side shorter than one patch of 28 or 32 pixels, and sides in a ratio above 200.
_LEAST_SIDE, _MOST_RATIO, _STRIP_RATIO = 32, 100, 8
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)

pi_heif.register_heif_opener()
# Blocks this large go back to the system when freed. Smaller ones stay with each thread that has decoded a picture.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]
# MAX_PIXELS is the limit; Pillow's own warning starts below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Cameras and editors write faulty EXIF, and only its orientation matters here.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


@dataclass(frozen=True)
class Picture:
    """In JSON a picture is its `path`. Reading one back takes `context={"folder": ...}`, where that path starts."""

    data: bytes = field(repr=False, compare=False)
    digest: str
    format: str
    width: int
    """Of the upright picture, like `height`."""
    height: int

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read the header only. The bytes stay as they are."""
        check_bytes(len(data))
        too_large = f"the picture is over the limit of {MAX_PIXELS // 10**6} megapixels"
        try:
            header = Image.open(io.BytesIO(data), formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise BadInput(too_large) from error
        except _DECODING_ERRORS as error:
            raise BadInput(_why_unreadable(data)) from error
        if header.width * header.height > MAX_PIXELS:
            raise BadInput(too_large)
        # Phones write JPEGs with extra frames, which Pillow calls MPO.
        kind = "jpeg" if header.format == "MPO" else str(header.format).lower()
        # Pillow already gives a TIFF's size upright.
        is_on_its_side = kind != "tiff" and _orientation(header) >= 5
        width, height = header.size[::-1] if is_on_its_side else header.size
        return cls(data, hashlib.sha256(data).hexdigest(), kind, width, height)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            return cls.from_bytes(file_bytes(path))
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from error
        except (BadInput, ValueError) as error:
            raise BadInput(f"{path}: {error}") from error

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        if not image.width or not image.height:
            raise BadInput("the picture has no pixels")
        with _decoding():
            return cls.from_bytes(_encode(_as_seen(image), "PNG", compress_level=3))

    @classmethod
    def uncompressed(cls, image: Image.Image) -> Self:
        """Of an RGB image. A large one is scaled to the very bytes that `from_image`'s is, in half the time."""
        if image.width * image.height < _SLOW_TO_COMPRESS_PIXELS:
            return cls.from_image(image)
        import cv2  # Pillow filters each row even when it does not compress.

        options = [cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
        return cls.from_bytes(
            cv2.imencode(".png", cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR), options)[1].tobytes()
        )

    @property
    def mime(self) -> str:
        return f"image/{self.format}"

    @property
    def path(self) -> str:
        return f"images/{self.digest}.{self.format}"

    def open(self) -> Image.Image:
        """The picture at full size as a person sees it: upright, 8-bit RGB, on white where it is transparent."""
        with _decoding():
            return _as_seen(Image.open(io.BytesIO(self.data), formats=_FORMATS))

    def check(self) -> None:
        """Raise BadInput if the picture is damaged. Several times quicker than `open` on a large photo."""
        with _decoding(), Image.open(io.BytesIO(self.data), formats=_FORMATS) as image:
            image.draft(None, (1, 1))
            image.load()

    def thumbnail(self, side: int) -> Image.Image:
        """What `open` gives, squeezed into a square. A large JPEG is decoded at a fraction of its size."""
        with _decoding():
            image: Image.Image = Image.open(io.BytesIO(self.data), formats=_FORMATS)
            if drafted := image.draft(None, (2 * side, 2 * side)):
                return _as_seen(image.resize((side, side), Image.Resampling.BILINEAR, box=drafted[1]))
            return _as_seen(image).resize((side, side), Image.Resampling.BILINEAR)

    def for_provider(self, max_edge: int, *, quick: bool = False) -> "Picture":
        """A plain PNG or JPEG, no longer than `max_edge`, that every provider reads as `open` does.

        It carries no metadata, so the place where a photo was taken does not leave with it. `quick` takes a quarter of
        the time on a large JPEG, for slightly different pixels.
        """
        scaling = _scaling(self.digest, max_edge, quick)
        # A wave asks for the same picture for all its candidates at once.
        with scaling.lock:
            scaling.result = scaling.result or _for_provider(self, max_edge, quick)
            return scaling.result

    def for_sandbox(self) -> "Picture":
        """The same pixels, in a format whose decoder starts no threads."""
        return _as_png(self) if self.format in ("avif", "heif") else self

    def as_jpeg(self) -> bytes:
        return _encode(self.open(), "JPEG", quality=88)

    def padded(self) -> "Picture":
        """A strip too thin for a provider, with white added below it or to its right. Any other picture as it is."""
        short, long = sorted((self.width, self.height))
        least = max(_LEAST_SIDE, long // _MOST_RATIO)
        if short >= least or long <= _STRIP_RATIO * short:
            return self
        margins = (0, 0, max(0, least - self.width), max(0, least - self.height))
        return self.from_image(ImageOps.expand(self.open(), margins, "white"))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return named_by_path(_validate)


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"the picture is over the limit of {MAX_BYTES >> 20} MiB")


def file_bytes(path: Path) -> bytes:
    if not stat.S_ISREG((status := path.stat()).st_mode):
        raise BadInput("not a file")
    check_bytes(status.st_size)
    return path.read_bytes()


def flatten(image: Image.Image, copy: bool = True) -> Image.Image:
    """Any Pillow mode as 8-bit sRGB on white. Without `copy`, the result may share the given image's pixels."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _eight_bit(image)
    if image.has_transparency_data:
        # Pillow converts premultiplied grey only to plain grey.
        layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    if profile and image.mode in ("RGB", "CMYK"):
        # A profile that is faulty, or is for another mode, leaves the colours as they are stored.
        with suppress(ImageCms.PyCMSError, OSError):
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                image = (
                    ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
                )
    # Copying a large photo takes as long as decoding it.
    flat = image.convert("RGB") if copy or image.mode != "RGB" else image._new(image.im)
    flat.info.clear()
    return flat


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow would clip deep samples to 255 instead of scaling them."""
    samples = np.nan_to_num(np.array(image, dtype=np.float32), copy=False, posinf=0, neginf=0)
    key = image.info.get("transparency")
    clear = samples == key if isinstance(key, int) else None
    # A few hot or dead pixels must not decide how all the others look.
    darkest, brightest = map(float, np.quantile(samples, (_STRAY_PIXELS, 1 - _STRAY_PIXELS), method="nearest"))
    if darkest == brightest:
        darkest, brightest = float(samples.min()), float(samples.max())
    if image.mode.startswith("I;16"):
        # Scanners and cameras also keep 8 or 12 bits in a 16-bit file, which at face value is black.
        black, white = 0.0, float(next(top for top in (255, 4095, 65535) if brightest <= top))
    else:
        # 32-bit samples have no agreed white.
        black, white = min(0.0, darkest), max(1.0, brightest)
    if white != 255 and 0 < brightest - darkest <= (white - black) / 4:
        # Thermal and medical frames use a narrow band of their range, which at face value is one grey.
        black, white = darkest, brightest
    samples.clip(black, white, out=samples)
    samples -= black
    samples *= 255 / (white - black)
    if clear is not None:
        samples[clear] = 255
    return Image.fromarray(samples.round(out=samples).astype(np.uint8))


def _as_seen(image: Image.Image) -> Image.Image:
    # Loading turns a TIFF upright, and finds the EXIF that a PNG keeps after its pixels.
    image.load()
    orientation, flat = _orientation(image), flatten(image, copy=False)
    # The rest of the EXIF is left behind, since Pillow would write it again and fail on any fault in it.
    flat.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(flat, in_place=True)
    return flat


def _orientation(image: Image.Image) -> int:
    with suppress(*_DECODING_ERRORS, TypeError):
        # The base method reads the header alone; PNG's own decodes every pixel first.
        if (orientation := Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)) in range(2, 9):
            return int(orientation)
    return 1


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except _DECODING_ERRORS as error:
        raise BadInput(f"the picture is damaged: {error}") from error


def _why_unreadable(data: bytes) -> str:
    if data[4:12] in (b"ftypheic", b"ftypheix", b"ftypmif1"):
        return "the HEIC picture is damaged or cut short"
    if data.startswith(b"%PDF"):
        return "a PDF is not a picture: export the page as PNG"
    if data.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer stands in for the picture: run `git lfs pull`"
    return f"not a picture in a known format ({', '.join(_FORMATS)})" if data else "the picture is empty (0 bytes)"


def _encode(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


@dataclass
class _Scaling:
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Picture | None = None


@lru_cache(maxsize=256)
def _scaling(digest: str, max_edge: int, quick: bool) -> _Scaling:
    """By digest, so that the large original is not kept with it."""
    return _Scaling()


class _SmallFile(io.BytesIO):
    def write(self, data: Any) -> int:
        written = super().write(data)
        if self.tell() > _SENT_AS_IS_BYTES:
            raise OverflowError
        return written


def _is_bare(picture: Picture, header: Image.Image) -> bool:
    """Whether it holds nothing but pixels, and is small or was scaled by us, so that scaling twice changes nothing."""
    data, is_small = picture.data, len(picture.data) <= _SENT_AS_IS_BYTES
    if isinstance(header, JpegImagePlugin.JpegImageFile):
        ours = Image.open(io.BytesIO(_encode(Image.new("RGB", (1, 1)), "JPEG", quality=_QUALITY)))
        is_plain = all(name in ("APP0", "APP14") and len(segment) <= 14 for name, segment in header.applist)
        ends_once = data.find(b"\xff\xd9", data.find(b"\xff\xda")) == len(data) - 2
        return is_plain and ends_once and (is_small or header.quantization == vars(ours)["quantization"])
    at = 8
    while picture.format == "png" and is_small and data.startswith(_PLAIN_CHUNKS, at + 4):
        at += 12 + int.from_bytes(data[at : at + 4])
    return at == len(data)


def _for_provider(picture: Picture, max_edge: int, quick: bool) -> Picture:
    header = Image.open(io.BytesIO(picture.data))
    if header.mode == "RGB" and max(header.size) <= max_edge and _is_bare(picture, header):
        return picture
    is_quick = quick and picture.format == "jpeg" and max(header.size) >= 2 * max_edge
    with _decoding():
        # A JPEG can be decoded at a fraction of its size, which spares most of a large photo's time and memory.
        shrink = min(1.0, (1 if is_quick else 2) * max_edge / max(header.size))
        header.draft(None, (max(1, round(header.width * shrink)), max(1, round(header.height * shrink))))
        image = _as_seen(header)
    image.thumbnail((max_edge, max_edge), Image.Resampling.LANCZOS)
    if is_quick:
        return Picture.from_bytes(_encode(image, "JPEG", quality=_QUALITY, subsampling="4:4:4"))
    try:
        # Most of a photo's PNG would be made only to be thrown away.
        image.save(lossless := _SmallFile(), "PNG", compress_level=3)
    except OverflowError:
        return Picture.from_bytes(_encode(image, "JPEG", quality=_QUALITY))
    return Picture.from_bytes(lossless.getvalue())


@lru_cache(maxsize=8)
def _as_png(picture: Picture) -> Picture:
    return Picture.from_bytes(_encode(picture.open(), "PNG", compress_level=1))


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
