"""Files written by a released format must keep opening. Never regenerate those in tests/stored/."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import chameleon as ch
from chameleon.selectors.selector import task_table

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def folder():
    return STORED / "version-1"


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


def test_a_first_version_model_is_saved_again_without_its_rows_attributes(folder, tmp_path):
    ch.load(folder / "chameleon.safetensors").save(tmp_path / "again")
    again, table = ch.load(tmp_path / "again"), pd.DataFrame(expected(folder, "table"))
    assert np.allclose(again.predict_proba(table), expected(folder, "chameleon")) and not hasattr(
        again, "attributes_"
    )


@pytest.mark.parametrize("recipe", ["linear", "trees"])
def test_a_second_version_model_of_numbers_categories_and_text(recipe):
    folder = STORED / "version-2"
    model, table = ch.load(folder / f"{recipe}.safetensors"), pd.DataFrame(expected(folder, "table"))
    assert np.allclose(model.predict_proba(table), expected(folder, recipe)["chances"], atol=1e-5)
    assert np.allclose(model.risk(table), expected(folder, recipe)["risk"], atol=1e-5)
    assert (
        len(model.tradeoff_) == 21
        and model.standing_ == "given"
        and set(model.importances_.index) == set(table)
    )
