"""Files written by a released format must keep opening. Never regenerate those in tests/stored/."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import chameleon as ch
from chameleon.selectors.selector import task_table

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())
pytestmark = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def test_a_meta_dataset_and_its_selector(folder):
    meta, selector = ch.read_meta_dataset(folder / "meta"), ch.load(folder / "selector.safetensors")
    assert meta["worst_group_error"].tolist() == expected(folder, "errors")
    assert np.allclose(selector.scores(task_table(meta)), expected(folder, "scores"), atol=1e-4)
    assert ch.train_selector(meta, "best_fixed").algorithms == selector.algorithms


@pytest.mark.parametrize("name", ["chameleon", "disks"])
def test_a_model_of_a_table(folder, name):
    model = ch.load(folder / f"{name}.safetensors")
    assert np.allclose(model.predict_proba(pd.DataFrame(expected(folder, "table"))), expected(folder, name))
    assert model.classes_.tolist() == ["no", "yes"] and len(model.attributes_) == 400
    assert model.algorithm_ in model.advice_.ranking if name == "chameleon" else model.infer.gamma == 2


def test_a_fine_tuned_network(folder):
    like = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.AdaptiveAvgPool2d(1))
    model, pixels = (
        ch.load(folder / "network.safetensors", backbone=like),
        np.arange(384).reshape(2, 8, 8, 3) % 251,
    )
    assert np.allclose(model.predict_proba(pixels.astype(np.uint8)), expected(folder, "network"), atol=1e-4)
    assert len(model.model_.history) == 3
