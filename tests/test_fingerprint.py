"""A stored result is reused exactly when the code and settings behind it are the same."""

import os
import shutil
import subprocess
import sys
import time

import pytest

import chameleon as ch
from chameleon.experiments.comparison import WholeChameleon
from chameleon.experiments.hidden import frozen_methods
from chameleon.metadataset import library_code
from chameleon.metadataset.fingerprint import fingerprint
from tests.test_metadataset import TASKS, build, trained  # noqa: F401


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Adds text to a file in a copy of the library, which the keys then read."""
    package = tmp_path / "chameleon"
    shutil.copytree(library_code.PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(library_code, "PACKAGE", package)

    def append(name, text, when=1.0):
        path = package / name
        path.write_bytes(path.read_bytes() + text.encode())
        os.utime(path, (when, when))

    return append


def file_of(name):
    """The library's file that defines `name`."""
    paths = library_code.PACKAGE.rglob("*.py")
    (path,) = (path for path in paths if f"\n{name}" in path.read_text(encoding="utf-8"))
    return path.relative_to(library_code.PACKAGE)


def test_a_rebuild_trains_again_after_each_edit_that_matters(edit, trained, tmp_path):  # noqa: F811
    def trains():
        trained.clear()
        build(TASKS[:1], ["erm"], out=tmp_path / "meta")
        return bool(trained)

    assert trains() and not trains()
    for name in ("def standardise(", "def worst_group_error(", "class Rows:", "class Gaussians"):
        edit(file_of(name), "\nBROKEN = True\n")
        assert trains(), name
    edit("training/kernel.py", "\nBROKEN = True\n")
    assert trains()
    edit("training/paper.py", "\n\n# Only a comment.\n", when=2.0)
    for unrelated in ("plots/style.py", "estimators/chameleon.py", "selectors/shipped.safetensors"):
        edit(unrelated, "\nBROKEN = True\n")
    assert not trains()


def test_a_docstring_is_not_code(edit):
    keys = []
    for when, text in enumerate(['"""One."""\n    return 1', '"""Two."""\n    return 1', "return 2"]):
        (library_code.PACKAGE / "new.py").write_text("")
        edit("new.py", f"def number():\n    {text}\n", when)
        keys.append(library_code.library_key(["chameleon.new"]))
    assert keys[0] == keys[1] != keys[2]


def test_the_shipped_selector_counts_wherever_chameleon_is_fitted(edit):
    users = [WholeChameleon(), frozen_methods()["Chameleon with y_val"], lambda: ch.Chameleon()]
    before = [fingerprint(user) for user in users]
    edit("selectors/shipped.safetensors", "retrained")
    assert not set(before) & {fingerprint(user) for user in users}


def test_a_process_that_outlives_an_edit_shares_no_results(edit):
    edit("shifts.py", "\nBROKEN = True\n", when=time.time())
    while_running = fingerprint(ch.Shift)
    edit("shifts.py", "")
    assert fingerprint(ch.Shift) != while_running


CELLS = {
    "constant": "POWER = VALUE\ndef power(): return POWER",
    "default": "def power(value=VALUE): return value",
    "closure": "def make(value): return lambda: value\npower = make(VALUE)",
    "comprehension": "P = VALUE\ndef power(): return [P for _ in 'a'][0]",
    "class attribute": "class Config: power = VALUE\ndef power(): return Config.power",
    "inherited attribute": "class A: power = VALUE\nclass B(A): pass\ndef power(): return B().power",
    "config object": "class Config: pass\nc = Config(); c.power = VALUE\ndef power(): return c.power",
    "slots": "class C: __slots__ = ['p']\nc = C(); c.p = VALUE\ndef power(): return c.p",
    "circular config": "c = {'power': VALUE}; c['self'] = c\ndef power(): return c['power']",
    "property": "class C:\n @property\n def p(self): return VALUE\ndef power(): return C().p",
    "static method": "class C:\n @staticmethod\n def p(): return VALUE\ndef power(): return C.p()",
    "special method": "class C:\n def __getitem__(self, _): return VALUE\ndef power(): return C()[0]",
    "enum": "import enum\nclass E(enum.Enum): P = VALUE\ndef power(): return E.P.value",
    "cached": "import functools\n@functools.cache\ndef power(): return VALUE",
    "partial": "import functools\npower = functools.partial(float, VALUE)",
    "decorated": "import torch\n@torch.no_grad()\ndef power(): return VALUE",
    "long array": "import numpy\nA = numpy.ones(9999); A[5000] = VALUE\ndef power(): return A[5000]",
    "table": "import pandas\nT = pandas.DataFrame({'a': ['x'], 'p': [VALUE]})\ndef power(): return T.p[0]",
    "tensor": "import torch\nT = torch.tensor([VALUE])\ndef power(): return T.item()",
    "estimator": "from sklearn.svm import SVC\nS = SVC(C=VALUE)\ndef power(): return S.C",
    "beside a lock": "import threading\nc = [threading.Lock(), VALUE]\ndef power(): return c[1]",
    "function attribute": "def power(): return power.value\npower.value = VALUE",
    "module": "import types\nm = types.ModuleType('mine'); m.p = VALUE\ndef power(): return m.p",
    "lazy import": "import sys\nsys.modules['mine'].p = VALUE\ndef power():\n from mine import p\n return p",
}
CANDIDATE = """
import dataclasses, chameleon as ch
@dataclasses.dataclass(frozen=True)
class Mine(ch.Algorithm):
    def objective(self, rows, rng):
        "PROSE"
        return ch.Objective(rows.group_size ** -power())
"""


def key_in_a_notebook(cell, value, prose="Weights."):
    notebook = {"__name__": "__main__"}
    exec(cell.replace("VALUE", str(value)) + CANDIDATE.replace("PROSE", prose), notebook)
    return fingerprint(notebook["Mine"]("mine"))


@pytest.mark.parametrize("name", CELLS)
def test_a_setting_counts_however_a_candidate_reaches_it(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", type(sys)("mine"))
    key = key_in_a_notebook(CELLS[name], 0.5)
    assert key_in_a_notebook(CELLS[name], 0.5, prose="Other words.") == key
    assert key_in_a_notebook(CELLS[name], 0.75) != key


def test_the_names_and_order_of_arguments_count():
    assert fingerprint(lambda: ch.Shift(label=0.1)) != fingerprint(lambda: ch.Shift(spurious=0.1))
    assert fingerprint(lambda a, b: a - b) != fingerprint(lambda b, a: a - b)


def test_a_key_is_the_same_in_another_process():
    cell = (
        CELLS["table"] + "\nNAMES = {'a', 'b', 'c', 'd'}\nfirst = power\ndef power(): return first(), NAMES"
    )
    program = cell.replace("VALUE", "0.5") + CANDIDATE
    program += "from chameleon.metadataset.fingerprint import fingerprint\nprint(fingerprint(Mine('mine')))"
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=library_code.PACKAGE.parent)
    assert printed.decode().strip() == key_in_a_notebook(cell, 0.5)
