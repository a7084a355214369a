"""The script that starts the far side: `boot.py PACKAGE_FOLDER MODULE ARGUMENT...`.

The package is loaded by its location. Putting its parent on the path would, in an editable install, expose the whole
checkout.
"""

import importlib
import importlib.util
import sys

if __name__ == "__main__":
    folder, module, *arguments = sys.argv[1:]
    spec = importlib.util.spec_from_file_location("strategy_search", f"{folder}/__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    del sys.argv[1:]
    importlib.import_module(f"strategy_search.executors.sandbox.{module}").main(*arguments)
