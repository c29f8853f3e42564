"""Made-up inputs of a given size, for timing the public names. Each is made on first use."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import chameleon as ch
from benchmarks.fitting import correlated_rows
from chameleon.data.celeba import ATTRIBUTES
from chameleon.rows import Rows

RESULTS = Path(__file__).parents[1] / "papers_figures" / "results"


@dataclass
class Inputs:
    """`n` rows of `d` features, and files in `folder` with a tenth as many images."""

    n: int
    d: int
    folder: Path

    @cached_property
    def halves(self) -> list[Rows]:
        both = correlated_rows(2 * self.n, self.d, 2, seed=1)
        return [both.take(half) for half in np.arange(2 * self.n).reshape(2, -1)]

    @property
    def rows(self) -> Rows:
        return self.halves[0]

    @cached_property
    def held(self) -> Rows:
        """Validation rows: the minority of other rows, and about as many of their majority."""
        rare = self.halves[1].y != self.halves[1].a
        return self.halves[1].take(rare | (np.arange(self.n) < rare.sum()))

    @cached_property
    def model(self) -> Any:
        model = ch.RobustClassifier("lda").fit(self.rows.X, self.rows.y, self.rows.a)
        model.save(self.folder / "model")
        return model

    @cached_property
    def chances(self) -> Any:
        return self.model.predict_proba(self.rows.X)

    @cached_property
    def meta(self) -> pd.DataFrame:
        meta = ch.read_meta_dataset(RESULTS / "synthetic.parquet")
        return meta[
            meta["task_id"].isin(meta["task_id"].drop_duplicates().sample(frac=1, random_state=0)[: self.n])
        ]

    @cached_property
    def table(self) -> Path:
        frame = (
            pd.DataFrame(self.rows.X[:, :30].round(4)).add_prefix("x").assign(y=self.rows.y, a=self.rows.a)
        )
        frame.to_csv(self.folder / "table.csv", index=False)
        return self.folder / "table.csv"

    @cached_property
    def images(self) -> Path:
        """One folder that is laid out at once by class, as CelebA, as Waterbirds, as SubpopBench and as COCO."""
        root, i = self.folder / "images", np.arange(max(self.n // 10, 200))
        names, y, a = [f"{k:06}.jpg" for k in i], i % 2, i // 2 % 2
        Image.new("RGB", (64, 64), "grey").save(self.folder / "image.jpg")
        for name, label in zip(names, y, strict=True):
            for place in (f"classes/{label}", "img_align_celeba", "train2017"):
                (root / place).mkdir(parents=True, exist_ok=True)
                (root / place / name).hardlink_to(self.folder / "image.jpg")
        paths = [f"train2017/{name}" for name in names]
        pd.DataFrame({"img_filename": paths, "y": y, "split": 0, "place": a}).to_csv(
            root / "metadata.csv", index=False
        )
        pd.DataFrame({"filename": paths, "y": y, "split": 0, "a": a}).to_csv(root / "subpop.csv", index=False)
        flags = np.random.default_rng(0).choice([-1, 1], (len(i), 40))
        pd.DataFrame(flags, pd.Index(names, name="image_id"), ATTRIBUTES).to_csv(
            root / "list_attr_celeba.csv"
        )
        kinds = [("cat", "animal"), ("dog", "animal"), ("oven", "appliance"), ("car", "vehicle")]
        coco = {
            "images": [{"id": k, "file_name": name} for k, name in enumerate(names)],
            "categories": [
                {"id": k, "name": name, "supercategory": kind} for k, (name, kind) in enumerate(kinds)
            ],
            "annotations": [{"image_id": int(k), "category_id": int(c)} for k in i for c in (y[k], 2 + a[k])],
        }
        (root / "annotations").mkdir()
        (root / "annotations/instances_train2017.json").write_text(json.dumps(coco))
        return root
