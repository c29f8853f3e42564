"""The readers on made-up files of the real sizes, beside the usual way: python -m benchmarks.readers"""

import json
import multiprocessing
import resource
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import timed
from chameleon.data.celeba import ATTRIBUTES, read_celeba_attributes
from chameleon.data.coco import read_coco_pets
from chameleon.data.tables import load_table

Reader = Callable[[Path], Any]


def write_coco(path: Path) -> None:
    """As many images and objects as instances_train2017.json."""
    rng = np.random.default_rng(0)
    kinds = [("cat", "animal"), ("dog", "animal"), ("oven", "appliance"), ("car", "vehicle")] + [
        ("x", "food")
    ] * 76
    rest = {
        "images": [
            {"id": i, "file_name": f"{i:012}.jpg", "height": 480, "width": 640} for i in range(118_287)
        ],
        "categories": [
            {"id": i, "name": name, "supercategory": kind} for i, (name, kind) in enumerate(kinds)
        ],
    }
    outline = {"segmentation": [(rng.random(52) * 640).round(2).tolist()], "bbox": [1.5, 2.5, 30.5, 40.5]}
    shared = json.dumps(outline | {"area": 702.1, "iscrowd": 0})[:-1]
    with path.open("w") as file:
        file.write(json.dumps(rest)[:-1] + ', "annotations": [')
        for i, (image, kind) in enumerate(rng.integers((118_287, 80), size=(860_001, 2)).tolist()):
            file.write(f'{"," * bool(i)}{shared}, "image_id": {image}, "category_id": {kind}, "id": {i}}}')
        file.write("]}")


def write_celeba(path: Path) -> None:
    flags = np.random.default_rng(0).choice(["-1", " 1"], (202_599, 40)).tolist()
    rows = [f"{i:06}.jpg {' '.join(row)}" for i, row in enumerate(flags)]
    path.write_text("\n".join([str(len(rows)), " ".join(ATTRIBUTES), *rows]))


def write_repeated(path: Path, values: Any) -> None:
    header, rows = pd.DataFrame(values).assign(y=np.arange(1_000) % 2).to_csv(index=False).split("\n", 1)
    path.write_text(f"{header}\n{rows * 20}")


def write_features(path: Path) -> None:
    write_repeated(path, np.random.default_rng(0).normal(size=(1_000, 512)).astype(np.float32))


def write_pixels(path: Path) -> None:
    rng = np.random.default_rng(0)
    values = rng.integers(256, size=(1_000, 784)) * (rng.random((1_000, 784)) < 0.2)
    write_repeated(path, values)


def parse_json(path: Path) -> Any:
    """The first step of pycocotools' `COCO`."""
    return json.loads(path.read_text())


def measure(read: Reader, path: Path) -> tuple[float, float]:
    """Seconds, and this process's peak memory in GB (as Linux counts it)."""
    return timed(partial(read, path))[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def alone(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def main() -> None:
    cases: dict[str, tuple[Reader, Reader, Reader]] = {
        "COCO instances, beside json": (write_coco, read_coco_pets, parse_json),
        "CelebA attributes, beside pandas": (
            write_celeba,
            read_celeba_attributes,
            partial(pd.read_csv, sep=r"\s+", header=1),
        ),
        "20,000 × 512 features, beside pandas": (write_features, partial(load_table, label="y"), pd.read_csv),
        "20,000 × 784 pixels, beside pandas": (write_pixels, partial(load_table, label="y"), pd.read_csv),
    }
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "file")
        for name, (write, ours, peer) in cases.items():
            alone(write, path)
            (seconds, memory), (peer_seconds, peer_memory) = (
                alone(measure, ours, path),
                alone(measure, peer, path),
            )
            print(
                f"{name} ({path.stat().st_size / 1e6:.0f} MB): {seconds:.2f} s and {memory:.1f} GB, "
                f"against {peer_seconds:.2f} s and {peer_memory:.1f} GB: {peer_seconds / seconds:.1f}x"
            )


if __name__ == "__main__":
    main()
