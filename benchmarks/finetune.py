"""Images a second in training, beside a plain loop; with `colored_mnist`, each candidate's accuracy instead.

python -m benchmarks.finetune [resnet18] [convnet] [colored_mnist]
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

import chameleon as ch
from benchmarks.timing import timed
from chameleon.backbones.models import IMAGENET_MEAN, IMAGENET_STD
from chameleon.checks import lookup
from chameleon.data.generated import colored_mnist
from chameleon.devices import pick_device
from chameleon.training.finetune import ConvNet, FineTune
from chameleon.training.networks import convnet

CANDIDATES = ("erm", "groupdro", "dfr", "dfr_validation", "lisa", "irm", "undersample")


class PlainImages(torch.utils.data.Dataset[tuple[Tensor, int]]):
    def __init__(self, images: Any, labels: Any) -> None:
        from torchvision import transforms

        self.images, self.labels = images, labels
        self.transform = transforms.Compose(
            [transforms.ToTensor(), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        image = self.images[row]
        if isinstance(image, Path):
            image = Image.open(image).convert("RGB").resize((224, 224))
        return self.transform(image), self.labels[row]


def plain_loop(images: Any, labels: Any, recipe: FineTune) -> None:
    """One epoch of the same network, batch and optimiser, as a tutorial writes it."""
    from torchvision.models import resnet18

    device = pick_device()
    if recipe.backbone == "convnet":
        layers = (
            nn.AdaptiveAvgPool2d(4) if isinstance(layer, nn.AdaptiveAvgPool2d) else layer
            for layer in convnet()
        )
        network = nn.Sequential(*layers, nn.Linear(128, 2)).to(device)
        optimizer: torch.optim.Optimizer = torch.optim.Adam(network.parameters(), weight_decay=1e-4)
    else:
        network = resnet18(num_classes=2).to(device).eval()  # batch norm's statistics are frozen
        optimizer = torch.optim.SGD(network.parameters(), 1e-3, 0.9, weight_decay=1e-4)
    workers = 8 if device.type == "cuda" else 0
    loader = torch.utils.data.DataLoader(
        PlainImages(images, labels), recipe.batch_size, True, num_workers=workers
    )
    for x, y in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(network(x.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
    loss.item()


def compare(images: Any, recipe: FineTune) -> None:
    labels, recipe = np.arange(len(images)) % 2, replace(recipe, hold_out=0, progress=False)
    rates = []
    for rows in (recipe.batch_size or 1, len(images)):  # the first pass warms both up
        model = ch.RobustClassifier("erm", recipe=replace(recipe, steps=rows // (recipe.batch_size or 1)))
        jobs = (
            partial(model.fit, images[:rows], labels[:rows]),
            partial(plain_loop, images[:rows], labels[:rows], recipe),
        )
        rates = [rows / timed(job)[0] for job in jobs]
    ours, plain = rates
    print(f"{recipe.backbone}: {ours:,.0f} images/s; plain loop {plain:,.0f}; ratio {ours / plain:.1f}")


def resnet_speed() -> None:
    """JPEG files of CelebA's size, at 224 pixels."""
    rng, batches = np.random.default_rng(0), 100 if pick_device().type == "cuda" else 3
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{row}.jpg") for row in range(108 * batches)]
        for path in paths:
            Image.fromarray(rng.integers(256, size=(20, 20, 3), dtype=np.uint8)).resize((178, 218)).save(path)
        compare(paths, FineTune(pretrained=False, freeze_norm=True))


def convnet_speed() -> None:
    """Pixels of MNIST's size."""
    compare(np.random.default_rng(0).integers(256, size=(128 * 300, 28, 28, 3), dtype=np.uint8), ConvNet())


def accuracy() -> None:
    """Worst-group accuracy on Colored MNIST with true attributes, and that group's 95 % interval."""
    train, held, test = map(colored_mnist().split, ("train", "validation", "test"))
    validation = {"X_val": held.inputs, "y_val": held.labels, "attributes_val": held.attributes}
    with tempfile.TemporaryDirectory() as folder:  # through which DFR finds ERM's network
        for name in CANDIDATES:
            model = ch.RobustClassifier(
                name, recipe=ConvNet(checkpoints=folder, progress=False), random_state=0
            )
            seconds, _ = timed(partial(model.fit, train.inputs, train.labels, train.attributes, **validation))
            chosen, tested = (
                ch.group_report(s.labels, model.predict(s.inputs), s.attributes) for s in (held, test)
            )
            worst = tested.table.loc[tested.table["accuracy"].idxmin()]
            print(
                f"{name:15} validation {chosen.worst_group_accuracy:.1%}  test {worst.accuracy:.1%} "
                f"({worst.low:.1%} to {worst.high:.1%})  {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    parts: dict[str, Any] = {"resnet18": resnet_speed, "convnet": convnet_speed, "colored_mnist": accuracy}
    for part in [lookup(name, parts, "benchmark") for name in sys.argv[1:] or ["resnet18", "convnet"]]:
        part()
