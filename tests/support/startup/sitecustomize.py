"""Every interpreter that the tests start runs this first.

The collector would walk through the libraries' objects again and again as they load, and once more at the end. That is
a quarter of a short process's time.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
