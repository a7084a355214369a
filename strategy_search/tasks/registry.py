"""The named tasks. A new one is a module and an entry here."""

import random
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from strategy_search.kernel.frozen import Frozen
from strategy_search.tasks.generated import GENERATED_ITEMS, seeded_source
from strategy_search.tasks.rows import Source

GENERATED = "generated"


class TaskInfo(Frozen):
    name: str
    source: str
    licence: str
    metric: str
    size: int | None
    """The published number of items, where it is known."""
    about: str


@dataclass(frozen=True)
class Request:
    variant: str = ""
    """What follows the colon in a name such as `blink:Jigsaw`."""
    data: Path | None = None
    seed: int = 0
    hints: bool = False
    confine_to: Path | None = None


@dataclass(frozen=True)
class Named:
    info: TaskInfo
    module: str
    """Has `source(request)`, or `make(rng)` if it draws each item by itself. It is imported only when it is needed."""
    variant: str = ""

    def source(self, request: Request) -> Source:
        module = import_module(f"{__package__}.{self.module}")
        if hasattr(module, "make"):
            return seeded_source(self.info.name, lambda key, _: module.make(random.Random(f"{request.seed}/{key}")))
        source: Source = module.source(request)
        return source


def _generated(name: str, metric: str, about: str) -> Named:
    info = TaskInfo(
        name=name, source=GENERATED, licence="none needed", metric=metric, size=GENERATED_ITEMS, about=about
    )
    return Named(info, f"generated.{name.replace('-', '_')}")


def _published(name: str, benchmark: str, metric: str, size: int | None, about: str, variant: str = "") -> Named:
    source, licence = _BENCHMARKS[benchmark]
    info = TaskInfo(name=name, source=source, licence=licence, metric=metric, size=size, about=about)
    return Named(info, f"published.{benchmark}", variant)


_BENCHMARKS = {
    "mmsi": ("RunsenXu/MMSI-Bench", "CC BY-NC 4.0"),
    "blink": ("BLINK-Benchmark/BLINK", "Apache-2.0; photos from other data sets"),
    "mira": ("YiyangAiLab/MIRA", "CC BY 4.0, as reported"),
    "capture": ("atinp/CAPTURe", "MIT; real photos from FSC-147"),
    "collision": ("RyanWW/Spatial457", "none stated"),
    "rope": ("sled-umich/ROPE", "none stated; photos from COCO and ADE20K"),
}

NAMED = {
    named.info.name: named
    for named in (
        _published("mmsi", "mmsi", "choice", 1000, "Spatial questions about several views of a scene"),
        _published("blink-depth", "blink", "choice", 124, "Which of two marked points is closer", "Relative_Depth"),
        _published("blink:<config>", "blink", "choice", None, "One of BLINK's 14 tasks, such as blink:Jigsaw"),
        _published("mira-puzzle", "mira", "choice", 26, "Which piece fills the gap", "puzzle"),
        _published("mira", "mira", "mira", 546, "Problems that call for an intermediate picture"),
        _published("mira:<kind>", "mira", "mira", None, "One of MIRA's 20 kinds, such as mira:billiards"),
        _published("capture", "capture", "smape", 824, "Count objects in a photo, some behind a black box"),
        _published("capture:synthetic", "capture", "smape", 1150, "The same on drawn dots"),
        _published("collision", "collision", "label", None, "What a vehicle would hit if it moved"),
        _published("rope", "rope", "label", 5860, "Name one of five boxed objects"),
        _published("rope:<set>", "rope", "label", None, "homogeneous, heterogeneous, AAAAB or BAAAA"),
        _generated("path-tracing", "sequence", "Follow four dashed routes that nearly touch"),
        _generated("occluded-count", "smape", "Count shapes in a pattern, some behind a black box"),
        _generated("circled-letter", "exact", "Which letter of a word is circled"),
        _generated("dense-count", "number", "Count a heap of objects that nearly touch"),
        _generated("jigsaw", "placed", "Put 4 or 6 loose pieces back, with one attempt to spare"),
        _generated("placement", "placement", "Find an object in a 3D room and put it where it is asked for"),
        _generated("intersections", "number", "How often shapes cross, from words alone"),
        _generated("sudoku", "grid", "A 9x9 Sudoku, as text"),
        _generated("tsp", "tour-gap", "The shortest tour of 8 to 12 cities, from their coordinates"),
        _generated("forecast", "mae", "The next value of a series"),
    )
}
