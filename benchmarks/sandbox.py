"""What live sandboxes cost in memory and processor time: `python benchmarks/sandbox.py [COUNT]`. Linux only."""

import asyncio
import sys
from contextlib import AsyncExitStack

import psutil
from PIL import Image, ImageDraw

from strategy_search.executors.sandbox.sandboxes import Sandboxes
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.kernel.pictures import Picture

CELLS = {
    "started": "pass",
    "after edit tools": "closer = zoom(crop_to_colour(image_1, 'red'))\ndisplay(closer, thicken(image_1))",
    "after a plot": "import matplotlib.pyplot as plt\nplt.imshow(closer)\nplt.show()",
}


def usage() -> tuple[float, float]:
    """Proportional set size in MiB and processor seconds, of the fork server and all sandboxes."""
    processes = psutil.Process().children(recursive=True)
    return sum(p.memory_full_info().pss for p in processes) / 2**20, sum(sum(p.cpu_times()[:2]) for p in processes)


async def measure(count: int) -> None:
    image = Image.new("RGB", (512, 512), "white")
    ImageDraw.Draw(image).ellipse((100, 100, 300, 260), outline="red", width=5)
    picture = Picture.from_image(image)
    sandboxes = Sandboxes(SandboxSettings())
    await sandboxes.self_test()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(sandboxes.close)
        modules = ["strategy_search.executors.toolkits.edit"]
        sessions = [
            await stack.enter_async_context(sandboxes.session(modules=modules, images=[picture])) for _ in range(count)
        ]
        memory, before = usage()
        print(f"fork server alone: {memory:.0f} MiB, {before:.1f} CPU s")
        for stage, code in CELLS.items():
            outputs = await asyncio.gather(*(session.run(code) for session in sessions))
            assert not any(output.raised for output in outputs), outputs[0].text
            memory, seconds = usage()
            print(f"{count} {stage}: {memory:.0f} MiB, {1000 * (seconds - before) / count:.0f} CPU ms each")
            before = seconds


if __name__ == "__main__":
    asyncio.run(measure(int(sys.argv[1]) if len(sys.argv) > 1 else 256))
