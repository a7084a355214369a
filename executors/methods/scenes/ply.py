"""A PLY file's tables. `gsply`'s own reader takes every column for a float, and so misreads those that tools add."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from strategy_search.executors.methods.scenes.gaussians import Floats
from strategy_search.kernel.errors import BadInput

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES |= {"double": "f8"} | {np.dtype(code).name: code for code in (*_TYPES.values(), "f2", "f8")}
_STANDARD = ("x y z", "scale_0 scale_1 scale_2", "rot_0 rot_1 rot_2 rot_3", "opacity", "f_dc_0 f_dc_1 f_dc_2")
_PACKED = "packed_position packed_rotation packed_scale packed_color"
_BOUNDS = " ".join(f"{end}_{of}{axis}" for of in ("", "scale_") for end in ("min", "max") for axis in "xyz")
_COLOUR_BOUNDS = "min_r min_g min_b max_r max_g max_b"
_CHUNK = 256


class Table(NamedTuple):
    rows: int
    columns: np.dtype[np.void]
    start: int

    @property
    def end(self) -> int:
        return self.start + self.rows * self.columns.itemsize

    def has(self, *names: str) -> bool:
        return set(" ".join(names).split()) <= set(self.columns.names or ())

    @property
    def higher_harmonics(self) -> str:
        count = sum(name.startswith("f_rest_") for name in self.columns.names or ())
        return " ".join(f"f_rest_{number}" for number in range(count))

    def read(self, path: Path, names: str, kind: str = "f4") -> NDArray[Any]:
        if not names:
            return np.empty((self.rows, 0), kind)
        records = np.memmap(path, self.columns, "r", self.start, self.rows)
        return np.array(structured_to_unstructured(records[names.split()]), kind, order="C")


def tables_in(head: bytes) -> dict[str, Table]:
    """From the start of a file, which must be one of Gaussians. It has a `chunk` table only if it is compressed."""
    header, end, after = head.partition(b"\nend_header")
    if not head.startswith(b"ply"):
        raise BadInput("it is not a PLY file")
    if not end:
        raise BadInput("it is cut short, inside its header")
    declared: dict[str, tuple[int, dict[str, str]]] = {}
    columns: dict[str, str] = {}
    for line in header.decode("latin-1").split("\n"):
        match line.split():
            case ["element", name, count] if count.isdecimal() and len(count) < 20:
                declared[name] = (int(count), columns := {})
            case ["property", kind, name] if kind in _TYPES:
                columns[name] = f"<{_TYPES[kind]}"
            case ["property", kind, _]:
                raise BadInput(f"its header has the unknown type {kind[:20]!r}")
    tables, start = {}, len(header) + len(end) + after.find(b"\n") + 1
    for name, (rows, columns) in declared.items():
        tables[name] = Table(rows, np.dtype(list(columns.items())), start)
        start = tables[name].end
    if "vertex" not in tables or not tables["vertex"].has(*([_PACKED] if "chunk" in tables else _STANDARD)):
        raise BadInput("it holds a mesh or a point cloud, not 3D Gaussian splats")
    if b"format binary_little_endian" not in header:
        raise BadInput("only binary, little-endian PLY files can be read")
    _check_fit(tables)
    return tables


def read_standard(path: Path, vertices: Table) -> tuple[Floats, ...]:
    """Means, log scales, rotations, logit opacities, base colours and higher harmonics."""
    rest = vertices.read(path, vertices.higher_harmonics).reshape(vertices.rows, 3, -1).transpose(0, 2, 1)
    return *(vertices.read(path, names) for names in _STANDARD), rest


def tidied(path: Path, tables: dict[str, Table]) -> bytes:
    """A compressed file, in the one layout that `gsply` decodes. Older ones have no bounds for colours."""
    chunks, vertices = tables["chunk"], tables["vertex"]
    has_colours = chunks.has(_COLOUR_BOUNDS)
    colours = chunks.read(path, _COLOUR_BOUNDS) if has_colours else np.tile([0, 0, 0, 1, 1, 1], (chunks.rows, 1))
    bounds = np.hstack([chunks.read(path, _BOUNDS), colours]).astype("f4")
    parts = [
        ("chunk", "float", f"{_BOUNDS} {_COLOUR_BOUNDS}", bounds),
        ("vertex", "uint", _PACKED, vertices.read(path, _PACKED, "u4")),
    ]
    if "sh" in tables and (names := tables["sh"].higher_harmonics):
        parts.append(("sh", "uchar", names, tables["sh"].read(path, names, "u1")))
    lines = ["ply", "format binary_little_endian 1.0"]
    for table, kind, names, rows in parts:
        lines += [f"element {table} {len(rows)}", *(f"property {kind} {name}" for name in names.split())]
    return b"".join(["\n".join([*lines, "end_header", ""]).encode(), *(rows.tobytes() for *_, rows in parts)])


def _check_fit(tables: dict[str, Table]) -> None:
    vertices, chunks = tables["vertex"], tables.get("chunk")
    shaded = tables.get("sh", vertices)
    if len(shaded.higher_harmonics.split()) not in (0, 9, 24, 45) or not shaded.has(shaded.higher_harmonics):
        raise BadInput("its `f_rest` columns are not spherical harmonics of a degree up to 3")
    if shaded.rows != vertices.rows or (chunks and (chunks.rows * _CHUNK < vertices.rows or not chunks.has(_BOUNDS))):
        raise BadInput("it is damaged: its tables do not fit each other")
