from concurrent.futures import ThreadPoolExecutor

import torch

from strategy_search.executors.backends.cores import on_a_core_each


def test_many_get_a_core_each_and_the_rest_of_the_process_keeps_its_threads():
    def threads(number=0):
        return number, torch.get_num_threads()

    before = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        assert on_a_core_each(threads, range(9)) == [(number, 1) for number in range(9)]
        assert on_a_core_each(threads, [0]) == [threads()] == [(0, 3)]
        with ThreadPoolExecutor(1) as later:
            assert later.submit(threads).result() == (0, 3)
    finally:
        torch.set_num_threads(before)
