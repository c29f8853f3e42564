"""The `python` blocks of each page run in order, in a folder of stand-in files. A `py` block is not run.

So do those of the first release's manual, which `released/manual/` keeps. Never edit them: users' programs follow them.
"""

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
from chameleon.experiments.results_page import anchor
from tests.conftest import unless_offline
from tests.test_own_data import write_patients

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RELEASED_PAGES = sorted(ROOT.glob("tests/released/manual/*.md"))
NEEDS_WEIGHTS = {"datasets.md", "finetuning.md"}


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


def programs():
    """Each page's code. A released page is left out while today's page still begins with the same code."""
    current = {page.name: code_of(page) for page in PAGES}
    chosen = {name: code for name, code in current.items() if code}
    for page in RELEASED_PAGES:
        if not current.get(page.name, "").startswith(code_of(page)):
            chosen[f"released/{page.name}"] = code_of(page)
    offline = [name for name in chosen if Path(name).name not in NEEDS_WEIGHTS]
    return [unless_offline(code, name, offline) for name, code in chosen.items()]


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


@pytest.mark.parametrize("code", programs())
def test_the_code_runs(code, tmp_path, monkeypatch):
    write_patients(tmp_path / "patients.csv").to_csv(tmp_path / "patients.csv", index=False)
    write_scans(tmp_path / "scans")
    shutil.copytree(ROOT / "papers_figures/results", tmp_path / "papers_figures/results")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("MPLBACKEND", "agg")
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def leads_somewhere(link, page):
    path, _, fragment = link.partition("#")
    target = page.parent / path if path else page
    if not fragment or target.suffix != ".md" or not target.exists():
        return target.exists()
    return fragment in map(anchor, re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", page.read_text())
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert [name for name in dir(ch) if not re.search(rf"`{name}[`(]", text)] == []
