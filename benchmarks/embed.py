"""`embed` beside a plain float32 DataLoader loop: python -m benchmarks.embed [--images N] [BACKBONE ...]

Both sides include building the model. Images are CelebA's if CHAMELEON_DATA holds them, else made up.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.timing import timed
from chameleon.backbones.catalog import SHORT_NAMES, timm_arguments
from chameleon.backbones.embedding import embed
from chameleon.backbones.images import list_images
from chameleon.data.files import data_root, find
from chameleon.devices import has_bfloat16, pick_device


class Files(Dataset[torch.Tensor]):
    def __init__(self, paths: list[str], transform: Any) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def plain_loop(paths: list[str], name: str) -> Any:
    device = pick_device()
    model: Any = timm.create_model(pretrained=True, **timm_arguments(name)).eval().to(device)
    steps = [
        transforms.Resize(224, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
        transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
    ]
    loader = DataLoader(
        Files(paths, transforms.Compose(steps)), 32, num_workers=min(torch.get_num_threads(), 8)
    )
    with torch.inference_mode():
        return torch.cat([model(batch.to(device)).cpu() for batch in loader])


def images(scratch: str, count: int) -> list[str]:
    if folder := find(data_root(), ["celeba-sample/celeba/img_align_celeba", "celeba/img_align_celeba"]):
        return list_images(folder)[:count]
    rng = np.random.default_rng(0)
    for i in range(count):
        Image.fromarray(rng.integers(0, 256, (22, 18, 3), np.uint8)).resize((178, 218)).save(
            Path(scratch, f"{i}.jpg")
        )
    return list_images(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbones", nargs="*", default=list(SHORT_NAMES))
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        paths = images(scratch, options.images)
        print(f"{len(paths)} images on {pick_device()}; native bfloat16: {has_bfloat16(pick_device())}")
        for name in options.backbones:
            ours = partial(embed, backbone=name, crop=True, precision=options.precision, progress=False)
            ours(paths[:1], cache=False)  # downloads the weights
            theirs, expected = timed(partial(plain_loop, paths, name))
            first, features = timed(partial(ours, paths, cache=scratch))
            again, _ = timed(partial(ours, paths, cache=scratch))
            cosine = torch.cosine_similarity(torch.from_numpy(features), expected).min()
            print(
                f"{name:9} plain {len(paths) / theirs:5.1f}/s  embed {len(paths) / first:5.1f}/s  "
                f"{theirs / first:.1f}x  least cosine {cosine:.4f}  cached {again:.2f} s"
            )


if __name__ == "__main__":
    main()
