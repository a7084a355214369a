"""Where the code that a sandbox may use is installed, and how to start an interpreter that sees nothing else."""

import os
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

_HERE = Path(__file__).resolve().parent
_PACKAGE = Path(__file__).parents[2]
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache", "/usr/share/fonts")
# Being installed is not enough: torch, for one, needs threads and files. A test imports each of these confined.
_WORK_CONFINED = ("numpy", "PIL", "cv2", "scipy", "matplotlib", "networkx", "shapely", "sympy", "zxingcpp")


def command(module: str, *arguments: str) -> list[str]:
    # -S skips .pth files, which put users' editable projects on the path; -P does as much for the script's folder.
    return [sys.executable, "-S", "-P", str(_HERE / "boot.py"), str(_PACKAGE), module, *arguments]


def environment() -> dict[str, str]:
    """Built from nothing, so that no key is ever in the far side's memory."""
    return {
        **{name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
        "PYTHONPATH": os.pathsep.join(map(str, _package_folders())),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "TZ": "UTC0",
        "MPLBACKEND": "agg",
        "MPL_IGNORE_SYSTEM_FONTS": "1",
        # Confinement binds the calling thread alone, and only that thread survives a fork.
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "OPENCV_FOR_THREADS_NUM": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }


def code_folders() -> list[Path]:
    """Never a prefix as a whole: a virtual environment may be the user's project folder itself."""
    return [*_package_folders(), Path(sysconfig.get_path("stdlib")), _HERE.parent, _PACKAGE / "kernel"]


def libraries() -> list[str]:
    """What sandboxed code can import here besides the standard library, by the names that it imports."""
    return list(filter(is_installed, _WORK_CONFINED))


def is_installed(name: str) -> bool:
    """Whether a sandbox would find this top-level module. Nothing is imported."""
    return name in sys.stdlib_module_names or bool(PathFinder.find_spec(name, list(map(str, _package_folders()))))


def readable() -> list[Path]:
    paths = [*code_folders(), Path(sys.base_prefix, "lib"), *map(Path, _SYSTEM)]
    return [path.resolve() for path in paths if path.exists()]


def _package_folders() -> list[Path]:
    return [path.absolute() for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]
