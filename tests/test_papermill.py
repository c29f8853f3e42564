"""Every notebook in papers_figures/ runs under the quick profile, in a scratch copy of the settings."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.inputs import Inputs
from chameleon.experiments.results import Section
from tests.conftest import unless_offline

papermill = pytest.importorskip("papermill")
ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(
    str(path.relative_to(ROOT / "papers_figures")) for path in ROOT.glob("papers_figures/*/*.ipynb")
)
# What the quick profile gave at 8350440. A tolerance allows for a test row or two that another CPU rounds otherwise.
PINS = pd.read_csv(ROOT / "tests/released/tables.csv")
OFFLINE = {
    name
    for name in NOTEBOOKS
    if name.startswith(("chameleon_paper/figure", "chameleon_paper/table_1.", "disk_paper/figures_3"))
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papermill")
    shutil.copy(ROOT / "settings.ini", folder)
    return folder


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, data_root):
    """The real data, with made-up images for Waterbirds and COCO."""
    root, rng = tmp_path_factory.mktemp("stand_ins"), np.random.default_rng(0)
    for real in data_root.iterdir():
        if real.name not in ("coco", "waterbirds"):
            (root / real.name).symlink_to(real)
    images = Inputs(6000, 2, tmp_path_factory.mktemp("images")).images
    for k, path in enumerate(sorted(images.glob("train2017/*"))):
        path.unlink()
        Image.new("RGB", (32, 32), (k % 2 * 90 + k // 4 % 8 * 15, k // 2 % 2 * 200, 0)).save(path)
    table = pd.read_csv(images / "metadata.csv").sample(frac=1, random_state=0)
    table.assign(split=rng.integers(3, size=len(table))).to_csv(images / "metadata.csv", index=False)
    for name in ("coco", "waterbirds"):
        (root / name).symlink_to(images)
    return root


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def execute(name, **parameters):
        source = ROOT / "papers_figures" / name
        return papermill.execute_notebook(
            source, folder / "out.ipynb", parameters, cwd=folder, progress_bar=False
        )

    return execute


def stored_value(results, pin):
    """A pin names its row by the first cells, joined by slashes."""
    table = pd.read_csv(results / f"{pin.result}.csv")
    names = table.iloc[:, : pin.row.count(" / ") + 1].astype(str).agg(" / ".join, axis=1)
    return table.loc[names == pin.row, pin.column].item()


@pytest.mark.parametrize("name", [unless_offline(name, name, OFFLINE) for name in NOTEBOOKS])
def test_a_notebook_publishes_its_results_and_they_are_as_released(name, run, folder):
    results = folder / "outputs/quick"
    shutil.rmtree(results, ignore_errors=True)
    run(name, profile="quick")
    (section,) = Section.load_all(results)
    assert (f"{section.notebook}.ipynb", section.profile) == (name, "quick")
    assert sorted(section.captions) == sorted(
        path.name for path in results.iterdir() if path.suffix in (".csv", ".png")
    )
    assert all(len(pd.read_csv(path)) for path in results.glob("*.csv"))
    assert not (folder / "papers_figures").exists()
    for pin in PINS[PINS["notebook"] == section.notebook].itertuples():
        assert stored_value(results, pin) == pytest.approx(pin.value, abs=pin.tolerance), pin


@pytest.mark.parametrize(
    ("name", "result", "data"),
    [
        ("chameleon_paper/tables_2_and_10_coco.ipynb", "chameleon_table_10_coco", "ResNet18"),
        ("disk_paper/waterbirds_fine_tuned.ipynb", "disk_waterbirds_tuned_table_1", "Waterbirds, fine-tuned"),
    ],
)
def test_absent_photographs_are_run_once_their_folder_is_there(
    name, result, data, run, folder, stand_ins, monkeypatch
):
    monkeypatch.setenv("CHAMELEON_DATA", str(stand_ins))
    run(name, profile="quick")
    table = pd.read_csv(folder / f"outputs/quick/{result}.csv", index_col=0).loc[data]
    scores = table.filter(["accuracy", "worst"])
    assert scores.size and scores.notna().to_numpy().all()
    assert "not run" not in table.to_csv()


@pytest.mark.parametrize(
    ("parameters", "message"), [({"profil": "quick"}, "parameter"), ({"profile": "qick"}, "quick")]
)
def test_a_misspelling_stops_the_run(parameters, message, run):
    with pytest.raises(papermill.PapermillExecutionError, match=f"Unknown .*{message}"):
        run("chameleon_paper/table_1.ipynb", **parameters)
