"""The `python` blocks of each page run in order, in a folder of stand-in files. A `py` block is not run."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import chameleon as ch
from tests.conftest import unless_offline
from tests.test_own_data import write_patients

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OFFLINE = {"README.md", "own_data.md", "extending.md", "hidden_groups.md"}


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


def write_scans(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for i in range(8):
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(folder / f"{i}.png")
    i = np.arange(1600) % 8
    table = {
        "image": [f"{k}.png" for k in i],
        "finding": i % 2,
        "hospital": np.array(["east", "west"])[i // 4],
    }
    pd.DataFrame(table).to_csv(folder / "labels.csv", index=False)


@pytest.mark.parametrize(
    "page", [unless_offline(page, page.name, OFFLINE) for page in PAGES if code_of(page)]
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    write_patients(tmp_path / "patients.csv").to_csv(tmp_path / "patients.csv", index=False)
    write_scans(tmp_path / "scans")
    shutil.copytree(ROOT / "papers_figures/results", tmp_path / "papers_figures/results")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("MPLBACKEND", "agg")
    done = subprocess.run([sys.executable, "-c", code_of(page)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in dir(ch) if not re.search(rf"`{name}[`(]", text)] == []
