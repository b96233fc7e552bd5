"""without_library.py MODULE ERROR STATIONS DEM: use the plugin while MODULE raises ERROR.

Prints, as JSON, the error messages of an algorithm and of the sample data menu action.
"""

import builtins
import importlib.abc
import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import session

blocked_module, error_name, stations_path, dem_path = sys.argv[1:]
RULES = "IF dem is above 500 THEN cold is 1"


class ImportBlocker(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name == blocked_module and error_name == "ModuleNotFoundError":
            raise ModuleNotFoundError(f"No module named '{name}'", name=name)
        if name == blocked_module:
            raise getattr(builtins, error_name)("<libgcc> not loaded")


_, plugin = session.start()
for name in [name for name in sys.modules if name.split(".")[0] == blocked_module.split(".")[0]]:
    del sys.modules[name]
sys.meta_path.insert(0, ImportBlocker())

from qgis.core import QgsProcessingFeedback  # noqa: E402

feedback, results = QgsProcessingFeedback(), {}
with tempfile.TemporaryDirectory() as output_directory:
    outputs = {
        "OUTPUT": Path(output_directory, "jan.tif"),
        "OUTPUT_REPORT": Path(output_directory, "jan.html"),
    }
    try:
        if blocked_module == "skfuzzy":
            session.run_algorithm(
                "fuzzyinference", feedback, INPUTS=[dem_path], RULES=RULES, **outputs
            )
        else:
            session.run_algorithm(
                "kriging", feedback, INPUT=stations_path, FIELDS=["jan"], FOLDS=0, **outputs
            )
    except Exception as failure:
        results["algorithm"] = str(failure)
    results["progress"] = feedback.progress()
    results["files"] = [path.name for path in Path(output_directory).iterdir()]

plugin.iface = Mock()
plugin.load_sample_data()
results["menu"] = [call.args[1] for call in plugin.iface.messageBar().pushCritical.call_args_list]
print(json.dumps(results))
