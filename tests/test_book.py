"""The notebooks can be found and read, and `make outputs` stores only what belongs in a repository."""

import base64
import inspect
import io
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

import chameleon as ch

pytest.importorskip("nbdev")
from fastcore.nbio import mk_cell, new_nb, read_nb, write_nb

from scripts import contents, outputs

NBS = Path(__file__).resolve().parents[1] / "nbs"
NOTEBOOKS = outputs.notebooks()


def links(path):
    prose = "\n".join(cell.source for cell in read_nb(path).cells if cell.cell_type == "markdown")
    return {(path.parent / link).resolve() for link in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", prose)}


def test_the_index_links_to_every_notebook():
    unlisted = set(NOTEBOOKS) - links(NBS / "index.ipynb") - {NBS / "index.ipynb"}
    assert not unlisted, "run `python scripts/contents.py`; a new folder needs a heading in the index first"


def test_every_link_leads_somewhere():
    assert [(path.name, link) for path in NOTEBOOKS for link in links(path) if not link.exists()] == []


def test_no_stored_output_holds_an_error_a_warning_or_a_path():
    untidy = re.compile(r'"output_type": "error"|"name": "stderr"|(?<![\w/+.])/(home|Users|tmp|root)/\w')
    stored = {path: [cell.get("outputs") for cell in read_nb(path).cells] for path in NOTEBOOKS}
    assert [path.name for path in stored if untidy.search(json.dumps(stored[path]))] == []


def write(path, *cells):
    write_nb(new_nb([mk_cell(text, "markdown" if text.startswith("# ") else "code") for text in cells]), path)
    return path


def test_the_map_keeps_its_order_and_follows_the_notebooks(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "NBS", tmp_path)
    for name in "abc":
        write(
            tmp_path / f"{name}.ipynb",
            f"# Title {name}\n> About [{name}](x).\n\nMore.",
            f"#| default_exp {name}",
        )
    write(tmp_path / "lesson.ipynb", "# Not a module")
    old = "# All: `nbs/`\nWhy.\n\n- [C](c.ipynb): Old.\n- [Gone](gone.ipynb): Old.\n- [A](a.ipynb): Old."
    write(tmp_path / "index.ipynb", old)
    contents.main()
    lines = [f"- [Title {name}]({name}.ipynb): About {name}." for name in "cab"]
    assert read_nb(tmp_path / "index.ipynb").cells[0].source.split("\n") == [
        "# All: `nbs/`",
        "Why.",
        "",
        *lines,
    ]


def test_outputs_are_stored_without_warnings_paths_or_large_pictures():
    file = io.BytesIO()
    Image.new("RGB", (3000, 600), "white").save(file, "png")
    made = [
        {"name": "stderr", "text": ["UserWarning\n"]},
        {"name": "stdout", "text": [f"{tempfile.gettempdir()}/tmpx_81/model, {NBS}/tour.ipynb\n"]},
        {"data": {"image/png": base64.b64encode(file.getvalue()).decode()}},
    ]
    text, picture = outputs.tidy(made)
    assert text["text"] == ["folder/model, nbs/tour.ipynb\n"]
    image = Image.open(io.BytesIO(base64.b64decode(picture["data"]["image/png"])))
    assert image.size == (1000, 200) and image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)


def test_running_stores_what_may_be_kept_and_leaves_a_failing_notebook_alone(tmp_path):
    good = write(tmp_path / "good.ipynb", "#| third_party\nx = 6\nx", "#| slow\n1 / 0", "x;", "7 * x")
    bad = write(tmp_path / "bad.ipynb", "1", "1 / 0")
    before = bad.read_text()
    code = f"from scripts import outputs as o; o.SLOW_IMPORTS = (); o.main([{str(bad)!r}, {str(good)!r}])"
    done = subprocess.run([sys.executable, "-c", code], cwd=NBS.parent, capture_output=True, text=True)
    assert done.returncode and "bad.ipynb" in done.stderr.splitlines()[-1] and bad.read_text() == before
    shown = [["".join(out["data"]["text/plain"]) for out in cell.outputs] for cell in read_nb(good).cells]
    assert shown == [[], [], [], ["42"]]


PUBLIC_CLASSES = [value for name in ch._PUBLIC if inspect.isclass(value := getattr(ch, name))]


@pytest.mark.parametrize("kind", PUBLIC_CLASSES, ids=lambda kind: kind.__name__)
def test_a_public_class_explains_each_parameter_and_gives_an_example(kind):
    told = " ".join(base.__doc__ or "" for base in kind.__mro__ if base.__module__.startswith("chameleon"))
    assert set(inspect.signature(kind).parameters) - set(re.findall(r"\w+", told)) == set()
    assert ">>>" in kind.__doc__
