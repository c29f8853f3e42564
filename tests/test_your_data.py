"""papers_figures/your_data.ipynb, run by papermill as the manual says."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import chameleon as ch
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
