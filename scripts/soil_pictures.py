"""Render the images of docs/soil.md by running that tutorial on the sample data."""

import base64
import io
import re
import tempfile
from pathlib import Path

import gis
import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from session import ROOT

THRESHOLD = 100
CLASS_BREAKS = [20, 30, 45, 65, THRESHOLD, 150]


def save_thumbnail(png, file_name, max_size):
    """Save `png` in docs/ with 48 colours and at most `max_size` pixels on each side."""
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.thumbnail((max_size, max_size))
    image.quantize(48, dither=0).save(ROOT / "docs" / file_name, optimize=True)


def extract_first_figure(report_path):
    text = Path(report_path).read_text(encoding="utf-8")
    return base64.b64decode(re.search(r'base64,([^"]+)', text)[1])


def plot_mean_and_realisations(mean, realisations):
    """Return a PNG of the predicted surface beside two realisations, with shared classes."""
    figure = Figure((9, 2.3), constrained_layout=True)
    titles = "Predicted surface", "Realisation 1", "Realisation 2"
    for axes, values, title in zip(figure.subplots(1, 3), [mean, *realisations], titles):
        axes.imshow(np.digitize(values, CLASS_BREAKS) + 0 * values, cmap="YlOrBr", vmin=-1, vmax=6)
        axes.set_title(title, fontsize=10)
        axes.axis("off")
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return png.getvalue()


def main(directory):
    """Run the tutorial with its files in `directory`, save the images and print the log."""
    from fuzzysurface.algorithms.writers.sample_data import write_sample_data

    sample_paths, log = write_sample_data(directory), gis.LogFeedback()
    common_parameters = {"MASK": sample_paths["provinces"], "OUTPUT": gis.TEMPORARY}
    result = gis.run_algorithm(
        "auto",
        log,
        INPUT=sample_paths["stations"],
        FIELDS=["lead"],
        UNIT="mg/kg",
        THRESHOLD=THRESHOLD,
        OUTPUT_MODEL=directory / "lead.json",
        **common_parameters,
    )
    model_parameters = {
        "MODEL": result["OUTPUT_MODEL"],
        "THRESHOLD": THRESHOLD,
        **common_parameters,
    }
    report_path = directory / "report.html"
    gis.run_algorithm(
        "zonalestimates",
        log,
        INPUT=sample_paths["provinces"],
        OUTPUT_REPORT=report_path,
        **model_parameters,
    )
    save_thumbnail(extract_first_figure(report_path), "soil-zones.png", 720)
    gis.run_algorithm("nextsamples", log, OUTPUT_REPORT=report_path, **model_parameters)
    save_thumbnail(extract_first_figure(report_path), "soil-next.png", 640)
    realisations = gis.read_raster(
        gis.run_algorithm("simulate", REALIZATIONS=2, **model_parameters)["OUTPUT"]
    ).values
    save_thumbnail(
        plot_mean_and_realisations(gis.read_raster(result["OUTPUT"]).values[0], realisations),
        "soil-maps.png",
        900,
    )
    print(log.text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temp_directory:
        main(Path(temp_directory))
