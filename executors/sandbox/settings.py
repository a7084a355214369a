"""The config's [sandbox] table, and what one sandbox starts with.

A block may print 4,000 characters, show 8 pictures (scaled to 2,048 pixels) and make a limited number of host calls;
more is cut with a note, or raises. At `cell_seconds` it is interrupted and keeps its variables. Code that does not
stop, or sleeps for twice that, is killed, and the next block gets a fresh process. The model reads about all of these.
A sandbox that is killed from outside errors its episode instead.

When a run's sandboxes together pass `total_memory_mib`, the largest is ended and runs again, from its recorded calls,
in a reserved place. A crowded machine slows a run and changes no result.

Habits work: `Image.open("image_1.png")`, `cv2.imread` and `plt.imread` give the input, and `plt.show()`, `image.show()`
and `cv2.imshow` display. Randomness is seeded, and addresses and paths are removed from the text, so that a resumed run
reuses its calls. Code that reads the clock still varies.
"""

from typing import Self

from pydantic import Field

from strategy_search.kernel.frozen import Frozen

OPT_OUT = "To run model-written code with all your own rights instead, set `[sandbox] unconfined = true` in the config."


class SandboxSettings(Frozen):
    cell_seconds: float = Field(default=30, gt=0, le=86_400)
    """Processor time for one block of code. Waiting for a model or for a free core does not count."""
    memory_mib: int = Field(default=4096, ge=64, le=2**24)
    """What one episode's code may allocate, its input pictures included."""
    total_memory_mib: int | None = Field(default=None, ge=64, le=2**30)
    """What a run's sandboxes on one machine may hold together. Left out: half of the machine's memory."""
    unconfined: bool = False
    """Leave files, network and subprocesses open to the code. The other limits stay."""
    _owners: int = 1

    @property
    def owners(self) -> int:
        return self._owners

    def shared_by(self, owners: int) -> Self:
        """For one of several processes on a machine, each of which gets its part of the total."""
        part = self.model_copy()
        part._owners = owners
        return part


class Start(Frozen):
    """All that decides what an episode's code finds, apart from the input pictures."""

    modules: tuple[str, ...] = ()
    sources: dict[str, str] = {}
    """Users' own toolkits, by name. Unlike `modules`, they are run only once the sandbox is confined."""
    seed: int = 0
    question: str = ""
    choices: tuple[str, ...] = ()
    is_lesson: bool = False
    """Whether `final_answer` lets the opening go on, so that the calls after it learn from every item too."""
