"""Run notebooks and store their outputs, so that they can be read without running them.

    python scripts/outputs.py [NOTEBOOK ...]      # by default, all of nbs/

A notebook that fails is left as it was. As in `make test`, cells marked `slow` or `gpu` are not run.
A cell that shows other people's images or texts starts with `#| third_party`. It is run, and its outputs are dropped.
"""

import base64
import importlib
import io
import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

from execnb.shell import CaptureShell
from fastcore.nbio import read_nb, write_nb
from nbdev.clean import clean_nb
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
SKIPPED = {"slow", "gpu"}
SLOW_IMPORTS = ("torch._dynamo", "pandas", "sklearn.linear_model", "matplotlib.pyplot")
WIDEST = 1000  # pixels, about the width of a notebook's column


def notebooks():
    """All of nbs/, but for the backups that Jupyter makes."""
    return [path for path in sorted(ROOT.glob("nbs/**/*.ipynb")) if ".ipynb_checkpoints" not in path.parts]


def without_paths(text):
    """`text`, with this machine's folders replaced by names that are the same everywhere."""
    text = re.sub(re.escape(tempfile.gettempdir()) + r"/tmp\w+", "folder", text)
    return text.replace(f"{ROOT}/", "").replace(f"{sys.prefix}/", "").replace(f"{Path.home()}/", "~/")


def small_png(encoded):
    """The picture with a palette, which makes a plot about a third of the size."""
    image = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    image.thumbnail((WIDEST, image.height))
    file = io.BytesIO()
    image.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        file, "png", optimize=True
    )
    return base64.b64encode(file.getvalue()).decode()


def tidy(outputs):
    """A cell's outputs without warnings, paths or large pictures."""
    kept = [output for output in outputs if output.get("name") != "stderr"]
    for output in kept:
        parts = output.get("data", output)
        for kind in parts:
            if kind == "image/png":
                parts[kind] = small_png(parts[kind])
            elif kind.startswith("text"):
                parts[kind] = without_paths("".join(parts[kind])).splitlines(keepends=True)
    return kept


def store(path):
    """Run one notebook in this process, from its own folder as Jupyter does."""
    os.chdir(path.parent)
    notebook, shell = read_nb(path), CaptureShell(mpl_format="png")
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        marks = set(cell.directives)
        outputs = [] if marks & SKIPPED else shell.run(cell.source)
        if shell.exc:
            raise shell.exc
        cell.outputs = [] if "third_party" in marks else tidy(outputs)
    clean_nb(notebook, allowed_cell_metadata_keys=["tags"])
    write_nb(notebook, path)


def main(names):
    """Each notebook gets a forked process. It inherits the slow imports, and a worker draws no progress bar."""
    os.environ.pop("CHAMELEON_DATA", None)  # other people's images and texts stay out of the repository
    for module in SLOW_IMPORTS:
        importlib.import_module(module)
    failed = []
    for path in [Path(name).resolve() for name in names] or notebooks():
        # In a daemon, joblib starts no workers of its own, which would idle for minutes before this one could end.
        worker = multiprocessing.get_context("fork").Process(target=store, args=[path], daemon=True)
        worker.start()
        worker.join()
        if worker.exitcode:
            failed.append(os.path.relpath(path))
    if failed:
        sys.exit(f"These notebooks failed, and keep their old outputs: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
