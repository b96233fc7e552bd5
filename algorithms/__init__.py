"""Processing algorithms. Their modules load at every start of QGIS, so they import no NumPy."""
