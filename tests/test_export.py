import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def modules(root):
    files = (root / "chameleon").rglob("*.py")
    return {str(path.relative_to(root)): path.read_text() for path in files if path.name != "_modidx.py"}


def test_the_package_is_exactly_what_the_notebooks_export(tmp_path):
    pytest.importorskip("nbdev")
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    subprocess.run([Path(sys.executable).with_name("nbdev-export")], cwd=tmp_path, check=True)
    assert modules(ROOT) == modules(tmp_path), "run `make export`"


def test_importing_loads_no_heavy_library():
    code = "import sys, chameleon; print({'torch', 'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == "set()"
