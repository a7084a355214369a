from concurrent.futures import ThreadPoolExecutor

import torch

from strategy_search.executors.backends.cores import on_a_core_each


def test_many_get_a_core_each_and_the_rest_of_the_process_keeps_its_threads():
    def threads(number=0):
        return number, torch.get_num_threads()

    before = torch.get_num_threads()
    try:
        # Each count starts new threads, and work this quick can be over before the last of them has begun.
        for cores in range(2, 24):
            torch.set_num_threads(cores)
            assert on_a_core_each(threads, range(cores)) == [(number, 1) for number in range(cores)]
            with ThreadPoolExecutor(1) as later:
                assert later.submit(threads).result() == (0, cores)
            assert on_a_core_each(threads, [0]) == [threads()] == [(0, cores)]
    finally:
        torch.set_num_threads(before)
