"""What the operating system is told to refuse a sandbox."""

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from strategy_search.executors.sandbox import installation

_PR_SET_PDEATHSIG = 1

# Enough to compute and to import. There is no way here to make a socket, thread or process, to send a signal, to
# change a file or to raise a limit.
_SYSTEM_CALLS = """
    read readv pread64 write writev lseek close dup dup2 dup3 getdents64 getcwd
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat
    brk mmap mremap munmap mprotect madvise futex
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack setitimer getitimer restart_syscall
    clock_gettime clock_getres gettimeofday time times getrusage nanosleep clock_nanosleep pselect6 select sched_yield
    getpid gettid getuid geteuid getgid getegid getrlimit sched_getaffinity uname sysinfo getrandom exit exit_group
"""


def die_with(parent: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def limit_resources(memory_mib: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS does not enforce a limit on address space. There, the owner's watch on resident memory is the limit.
    if sys.platform == "linux":
        inherited = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        _lower(resource.RLIMIT_AS, inherited + (memory_mib << 20))
        _lower(resource.RLIMIT_NOFILE, 256)
        # When the machine runs out, it should lose one episode rather than the run.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def prepare() -> None:
    """Do once, before any fork, what all sandboxes share. A failure comes up again in `confine`."""
    with suppress(Exception):
        _rules()


def confine() -> None:
    """Confine this process for good, or raise. On macOS it was started under `seatbelt` instead."""
    if sys.platform == "linux":
        files, calls = _rules()
        files.apply()
        calls.load()
    elif sys.platform != "darwin":
        raise OSError(f"there is no confinement for {sys.platform}")


def seatbelt(matplotlib_folder: str) -> list[str]:
    """The command that confines what follows it on macOS. It has never been run there."""
    own = Path(matplotlib_folder).resolve()
    paths = [
        *installation.readable(),
        own,
        Path(sys.executable).resolve(),
        Path(sys.executable).parents[1] / "pyvenv.cfg",
    ]
    paths.append(Path(sys.modules["strategy_search"].__path__[0]).resolve())
    profile = Path(__file__).with_name("macos.sb").read_text()
    profile += "".join(f"(allow file-read* (subpath {json.dumps(str(path), ensure_ascii=False)}))\n" for path in paths)
    python = Path(sys.base_prefix).resolve()
    return ["/usr/bin/sandbox-exec", "-D", f"PYTHON={python}", "-D", f"MATPLOTLIB={own}", "-p", profile]


@cache
def _rules() -> tuple[Any, Any]:
    import pyseccomp
    from py_landlock import AccessFs, Landlock

    # Not strict: the first Landlock ABI covers reading, and the call filter closes all that later ones add.
    files = Landlock(strict=False)
    for path in installation.readable():
        files.add_path_rule(path, access=AccessFs.READ_FILE | (AccessFs.READ_DIR if path.is_dir() else AccessFs(0)))

    calls = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EACCES))
    for name in _SYSTEM_CALLS.split():
        # Architectures differ in which of these they have.
        if pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name) >= 0:
            calls.add_rule(pyseccomp.ALLOW, name)
    writing = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
    calls.add_rule(pyseccomp.ALLOW, "openat", pyseccomp.Arg(2, pyseccomp.MASKED_EQ, writing, 0))
    calls.add_rule(pyseccomp.ALLOW, "open", pyseccomp.Arg(1, pyseccomp.MASKED_EQ, writing, 0))
    calls.add_rule(pyseccomp.ALLOW, "prlimit64", pyseccomp.Arg(0, pyseccomp.EQ, 0), pyseccomp.Arg(2, pyseccomp.EQ, 0))
    # Its other commands can signal a process.
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC):
        calls.add_rule(pyseccomp.ALLOW, "fcntl", pyseccomp.Arg(1, pyseccomp.EQ, command))
    return files, calls


def _lower(kind: int, limit: int) -> None:
    _, hard = resource.getrlimit(kind)
    if hard != resource.RLIM_INFINITY:
        limit = min(limit, hard)
    resource.setrlimit(kind, (limit, limit))
