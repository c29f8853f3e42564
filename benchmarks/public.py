"""Every public name, through import and through papermill, small and large: python -m benchmarks.public

Times are seconds, the better of two calls where the first takes under a second. The ratio is the peer's time over ours
through import. Fine-tuning, embedding, meta-datasets and single fits have finer benchmarks of their own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame
from lightgbm import LGBMClassifier
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from torchvision.datasets import ImageFolder

import chameleon as ch
from benchmarks.inputs import RESULTS, Inputs
from benchmarks.timing import timed
from chameleon.descriptors.registry import PAPER_DESCRIPTORS
from chameleon.metrics.scorer import worst_group_accuracy
from chameleon.selectors.selector import error_table, task_table

Job = Callable[[], Any]
SIZES = {"small": (200, 10), "large": (30_000, 512)}
DECLARATIONS = ("Algorithm", "Objective", "PAPER_ALGORITHMS", "register_algorithm", "descriptor")
NEED_DATA = ("colored_mnist", "mcolor", "mnist_fashion", "mnist_cifar")


def sklearn_ppl(meta: pd.DataFrame) -> None:
    """A classifier of our width, depth and number of steps for each pair of algorithms."""
    errors, Z = error_table(meta).to_numpy(), scale(task_table(meta)[list(PAPER_DESCRIPTORS)])
    epochs = max(60, 300 * min(len(Z), 256) // len(Z))
    for first, second in combinations(errors.T, 2):
        outcome = np.digitize(first - second, [-0.05, 0.05])
        MLPClassifier((64,) * 3, batch_size=256, max_iter=epochs, n_iter_no_change=epochs).fit(Z, outcome)


def python(code: str) -> Job:
    return partial(subprocess.run, [sys.executable, "-c", code], check=True)


def cases(given: Inputs) -> dict[str, tuple[Job, Job | None]]:
    """Our job and its peer, for each name."""
    X, y, a, held, root, meta = given.rows.X, given.rows.y, given.rows.a, given.held, given.images, given.meta
    model, chances, guess, table = given.model, given.chances, given.chances.argmax(axis=1), given.table
    pixels = np.random.default_rng(0).integers(256, size=(min(given.n, 2000), 28, 28, 3), dtype=np.uint8)
    few, stored = y[: len(pixels)], RESULTS / "synthetic.parquet"
    steps, tasks = 2 + given.n // 1000, ch.synthetic_tasks([200], [10], [5])[:: 20 if given.n < 1000 else 1]
    frame = partial(
        MetricFrame, metrics=accuracy_score, y_true=y, y_pred=guess, sensitive_features=np.c_[y, a]
    )
    narrow, unseen = X[:, :30], given.halves[1]
    logistic: Job = partial(LogisticRegression().fit, X, y)

    def tuned(recipe: Any) -> Any:
        return ch.RobustClassifier(recipe=recipe, random_state=0).fit(pixels, few)

    return {
        "import chameleon": (python("import chameleon"), python("import sklearn")),
        "import and first fit": (
            python(
                "import chameleon as ch; d = ch.toy(); ch.Chameleon().fit(d.inputs, d.labels, d.attributes)"
            ),
            python("import torch, sklearn.linear_model"),
        ),
        "Shift": (lambda: ch.Shift(0.9).group_sizes(given.n), None),
        "synthetic_tasks": (
            ch.synthetic_tasks if given.n > 1000 else lambda: ch.synthetic_tasks([200], [2], [5]),
            None,
        ),
        "resampled_tasks": (lambda: ch.resampled_tasks(X, y, a, [given.n // 20]), None),
        "build_meta_dataset": (lambda: ch.build_meta_dataset(tasks, progress=False), None),
        "read_meta_dataset": (lambda: ch.read_meta_dataset(stored), lambda: pd.read_parquet(stored)),
        "train_selector": (
            lambda: ch.train_selector(meta, descriptors=PAPER_DESCRIPTORS),
            lambda: sklearn_ppl(meta),
        ),
        "shipped_selector": (ch.shipped_selector.__wrapped__, None),
        "selector_rules": (lambda: ch.selector_rules(ch.shipped_selector()), None),
        "recommend": (lambda: ch.recommend(X, y, a), None),
        "RobustClassifier": (lambda: ch.RobustClassifier("erm").fit(X, y, a), logistic),
        "Chameleon": (lambda: ch.Chameleon(random_state=0).fit(X, y, a), None),
        "Chameleon, no attributes": (lambda: ch.Chameleon(random_state=0).fit(X, y), None),
        "Trees": (
            lambda: ch.RobustClassifier("reweight", recipe=ch.Trees(), random_state=0).fit(narrow, y, a),
            lambda: LGBMClassifier(n_jobs=0, verbosity=-1).fit(
                narrow, y, sample_weight=1 / given.rows.group_size
            ),
        ),
        "repair": (lambda: ch.repair(model, unseen.X, unseen.y, unseen.a), None),
        "Ask": (lambda: ch.Ask(answer=lambda positions: a[positions], random_state=0).fit(X, y), None),
        "report": (
            lambda: ch.report(table, label="y", attribute="a").save(given.folder / "report.html"),
            None,
        ),
        "DISK": (lambda: ch.DISK(random_state=0).fit(X, y, held.X, held.y), logistic),
        "DISK, no y_val": (lambda: ch.DISK(random_state=0).fit(X, y, held.X), logistic),
        "Clusters": (lambda: ch.Clusters(random_state=0).fit(X, y), None),
        "ClassKMeans": (
            lambda: ch.ClassKMeans().fit(X, y),
            lambda: [KMeans(2).fit(scale(X[y == c])) for c in (0, 1)],
        ),
        "JTT": (lambda: ch.JTT().fit(X, y), logistic),
        "XRM": (lambda: ch.XRM(random_state=0).fit(X, y), None),
        "load": (lambda: ch.load(given.folder / "model"), None),
        "group_report": (lambda: ch.group_report(y, guess, a), frame),
        "worst_group_scorer": (lambda: worst_group_accuracy(y, guess, a), frame),
        "probability_report": (lambda: ch.probability_report(y, chances, model.classes_, a), None),
        "embed": (lambda: ch.embed(pixels[: len(pixels) // 40], cache=False, progress=False), None),
        "ConvNet": (lambda: tuned(ch.ConvNet(steps=steps, progress=False)), None),
        "FineTune": (
            lambda: tuned(ch.FineTune(steps=steps // 2, size=32, batch_size=32, progress=False)),
            None,
        ),
        "Dataset": (lambda: ch.Dataset(X, y, a).counts(), None),
        "gallery": (lambda: ch.gallery(ch.Dataset(pixels, few)), None),
        "toy": (ch.toy, None),
        "load_table": (lambda: ch.load_table(table, "y", "a"), lambda: pd.read_csv(table)),
        "load_image_folder": (
            lambda: ch.load_image_folder(root / "classes"),
            lambda: ImageFolder(root / "classes"),
        ),
        "load_image_table": (lambda: ch.load_image_table(root / "subpop.csv", "y", "a"), None),
        "load_subpopbench": (lambda: ch.load_subpopbench(root / "subpop.csv"), None),
        "load_waterbirds": (lambda: ch.load_waterbirds(root), None),
        "load_celeba": (lambda: ch.load_celeba(root=root), None),
        "read_celeba_attributes": (
            lambda: ch.read_celeba_attributes(root / "list_attr_celeba.csv"),
            lambda: pd.read_csv(root / "list_attr_celeba.csv"),
        ),
        "load_coco": (lambda: ch.load_coco(root), None),
        "coco_tasks": (lambda: ch.coco_tasks(root, features=X[: max(given.n // 10, 200)], sizes=[40]), None),
        **{name: (getattr(ch, name), None) for name in NEED_DATA * (given.n > 1000)},
    }


def seconds(job: Job | None) -> float:
    try:
        first = timed(job)[0] if job else np.nan
    except FileNotFoundError:  # a data set that this machine lacks
        return np.nan
    return min(first, timed(job)[0]) if job and first < 1 else first


def measure(peers: bool) -> dict[str, float]:
    """Seconds, keyed by "name|size|side"."""
    times = {}
    for size, shape in SIZES.items():
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            for name, (ours, peer) in cases(Inputs(*shape, Path(folder))).items():
                times[f"{name}|{size}|{'import' if peers else 'papermill'}"] = seconds(ours)
                times |= {f"{name}|{size}|peer": seconds(peer)} if peers else {}
    return times


def through_papermill() -> tuple[dict[str, float], float]:
    """The same measures from inside a notebook, and the time of an empty one."""
    import nbformat
    import papermill

    def run(code: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
            nbformat.write(notebook, source := Path(folder, "in.ipynb"))
            return papermill.execute_notebook(
                source, None, kernel_name="python3", language="python", progress_bar=False
            )

    done = run("import json; from benchmarks.public import measure; print(json.dumps(measure(False)))")
    [printed] = [output["text"] for output in done.cells[0].outputs if output.get("name") == "stdout"]
    return json.loads(printed), timed(lambda: run("pass"))[0]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    times, (others, start) = measure(True), through_papermill()
    series = pd.Series({tuple(key.split("|")): value for key, value in (times | others).items()})
    table = series.unstack(sort=False).reindex(series.index.droplevel(2).unique())
    table = table.assign(ratio=table["peer"] / table["import"]).unstack().swaplevel(axis=1)[list(SIZES)]
    print(table.reindex(series.index.unique(0)).to_string(float_format="{:.3g}".format, na_rep=""))
    print(f"papermill takes {start:.1f} s to start a kernel. {', '.join(DECLARATIONS)} only declare things.")


if __name__ == "__main__":
    main()
