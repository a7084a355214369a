"""Peak memory for loading a 2 GB Parquet file of pictures and sampling 300 items from it.

    python benchmarks/parquet_memory.py [--page-rows N]

A Parquet page is decompressed whole, so memory follows the number of pictures in one. The `datasets` library writes
100 rows at a time; one `pyarrow.parquet.write_table` of a contiguous column puts 1,024 in a page. The file goes to a
temporary folder, and writing it takes several GB of memory. Each step runs in a process of its own.
"""

import argparse
import io
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from pathlib import Path

ROWS = 2000
SAMPLED = 300
SIDE = 580


def write(path: Path, page_rows: int) -> None:
    import pyarrow
    import pyarrow.parquet
    from PIL import Image

    def noise(number: int) -> bytes:
        buffer = io.BytesIO()
        image = Image.frombytes("RGB", (SIDE, SIDE), random.Random(number).randbytes(3 * SIDE * SIDE))
        image.save(buffer, "PNG", compress_level=0)
        return buffer.getvalue()

    pages = (range(start, min(start + page_rows, ROWS)) for start in range(0, ROWS, page_rows))
    images = pyarrow.chunked_array([pyarrow.array([noise(number) for number in page]) for page in pages])
    table = pyarrow.table({"question": ["What is it?"] * ROWS, "answer": ["noise"] * ROWS, "image": images})
    pyarrow.parquet.write_table(table, path)


def measure(path: Path) -> None:
    from strategy_search.tasks import load_task

    def report(step: str) -> None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{step}: peak {peak / 1e6:.0f} MB, {time.process_time():.0f} s of processor time so far")

    print(f"file: {path.stat().st_size / 1e6:.0f} MB, {ROWS} rows")
    task = load_task(str(path))
    report("every row checked")
    items = task.load([entry.id for entry in random.Random(0).sample(list(task.entries), SAMPLED)])
    report(f"{len(items)} items loaded")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page-rows", type=int, default=100)
    page_rows = parser.parse_args().page_rows
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "items.parquet"
        for step, arguments in ((write, (path, page_rows)), (measure, (path,))):
            process = multiprocessing.get_context("spawn").Process(target=step, args=arguments)
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{step.__name__} failed")


if __name__ == "__main__":
    main()
