"""papers_figures/your_data.ipynb, run by papermill as the manual says."""

import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import chameleon as ch
from chameleon.experiments import own_report
from chameleon.reports import sources
from tests.test_own_data import write_patients

papermill = pytest.importorskip("papermill")
ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def execute(**parameters):
        source = ROOT / "papers_figures/your_data.ipynb"
        return papermill.execute_notebook(
            source, tmp_path / "out.ipynb", parameters, cwd=tmp_path, progress_bar=False
        )

    return execute


def test_your_data_on_a_table(run, tmp_path):
    table = write_patients(tmp_path / "patients.csv")
    columns = {"label": "ill", "attribute": "site", "subject": "patient"}
    report = run(data=str(tmp_path / "patients.csv"), model=str(tmp_path / "model"), **columns)
    pages = [
        o["data"].get("text/html", "")
        for cell in report.cells
        for o in cell.get("outputs", [])
        if "data" in o
    ]
    assert "&lt;b&gt;south" in "".join(pages) and "<b>south" not in "".join(pages)
    assert len(list(tmp_path.glob("outputs/patients-*.html"))) == 1
    assert (ch.load(tmp_path / "model").predict(table) == table["ill"]).mean() > 0.7


def test_your_data_on_a_folder_of_images(run, tmp_path, data_root):
    rng, paths = np.random.default_rng(0), []
    for i in range(24):
        paths.append(tmp_path / "images" / ("red", "green")[i % 2] / f"{i}.png")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((rng.integers(100, size=(20, 30, 3)) + 150 * np.eye(3)[i % 2]).astype(np.uint8)).save(
            paths[-1]
        )
    run(data=str(tmp_path / "images"), model=str(tmp_path / "model"))
    assert ch.load(tmp_path / "model").predict(paths).tolist() == ["red", "green"] * 12


def test_every_option_of_the_report_is_a_parameter():
    cells = json.loads((ROOT / "papers_figures/your_data.ipynb").read_text())["cells"]
    [defaults] = ["".join(cell["source"]) for cell in cells if cell["metadata"].get("tags") == ["parameters"]]
    given = dict.fromkeys(re.findall(r"^(\w+) =", defaults, re.MULTILINE), "x")
    options = {*inspect.signature(ch.report).parameters, "verbatim"} - {"model", "reading"}
    options |= {*sources.FILE_OPTIONS, *sources.IMAGE_OPTIONS, *sources.FOLDER_OPTIONS}
    assert set(own_report.options_from(given)) == options


def test_a_path_that_papermill_made_a_number_is_refused_with_the_remedy():
    from papermill.cli import _resolve_type

    with pytest.raises(ValueError, match="-r data PATH"):
        own_report.options_from({"data": _resolve_type("2024_01_15")})
