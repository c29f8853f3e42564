"""Every notebook in papers_figures/ runs under the quick profile, in a scratch copy of the settings."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.inputs import Inputs
from tests.conftest import unless_offline

papermill = pytest.importorskip("papermill")
ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(
    str(path.relative_to(ROOT / "papers_figures")) for path in ROOT.glob("papers_figures/*/*.ipynb")
)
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


@pytest.mark.parametrize("name", [unless_offline(name, name, OFFLINE) for name in NOTEBOOKS])
def test_a_notebook_writes_its_results(name, run, folder):
    shutil.rmtree(folder / "outputs/quick", ignore_errors=True)
    run(name, profile="quick")
    written = list((folder / "outputs/quick").iterdir())
    assert written and not (folder / "papers_figures").exists()
    for table in (pd.read_csv(path) for path in written if path.suffix == ".csv"):
        assert len(table) and (table["profile"] == "quick").all()


@pytest.mark.parametrize(
    ("name", "result", "data"),
    [
        ("chameleon_paper/table_2.ipynb", "chameleon_table_2_coco", "ResNet18"),
        ("chameleon_paper/table_10.ipynb", "chameleon_table_10", "COCO"),
        ("disk_paper/table_1.ipynb", "disk_table_1_networks", "Waterbirds"),
    ],
)
def test_absent_photographs_are_run_once_their_folder_is_there(
    name, result, data, run, folder, stand_ins, monkeypatch
):
    monkeypatch.setenv("CHAMELEON_DATA", str(stand_ins))
    run(name, profile="quick")
    table = pd.read_csv(folder / f"outputs/quick/{result}.csv", index_col=0).loc[data]
    assert (
        table.filter(["accuracy", "worst"]).notna().to_numpy().all()
        and table.filter(["accuracy", "worst"]).size
    )
    assert "not run" not in table.to_csv()


@pytest.mark.parametrize(
    ("parameters", "message"), [({"profil": "quick"}, "parameter"), ({"profile": "qick"}, "quick")]
)
def test_a_misspelling_stops_the_run(parameters, message, run):
    with pytest.raises(papermill.PapermillExecutionError, match=f"Unknown .*{message}"):
        run("chameleon_paper/table_1.ipynb", **parameters)
