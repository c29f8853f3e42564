import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone
from torch import nn
from torch.nn.functional import cross_entropy

import chameleon as ch
from chameleon.algorithms.base import train
from chameleon.algorithms.dfr import DFR
from chameleon.algorithms.irm import IRM, InvariantLoss
from chameleon.algorithms.lisa import LISA, MixedLoss
from chameleon.algorithms.paper import Undersample
from chameleon.algorithms.registry import ALGORITHMS, get_algorithm
from chameleon.backbones.models import load_backbone
from chameleon.data.generated import colored_mnist
from chameleon.estimators.grouping import find_groups
from chameleon.estimators.inputs import encode
from chameleon.folds import hold_out
from chameleon.metrics.groups import worst_group_error
from chameleon.rows import Split
from chameleon.training.converged import Converged
from chameleon.training.finetune import ConvNet, FineTune
from chameleon.training.losses import Draw, Loss, epoch_order
from chameleon.training.minibatch import fit_network
from chameleon.training.objectives import Problem
from chameleon.training.paper import Paper, initial_weight
from chameleon.training.schedule import Checkpoint, Schedule
from tests.samples import CPU, make_rows

AWKWARD = [[30, 1, 12], [0, 25, 8], [14, 14, 0]]  # empty groups and a group of one
BUILT_IN = dict(ALGORITHMS)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHAMELEON_CACHE", str(tmp_path / "cache"))


def make_images(counts, seed=0, side=12):
    """Noise, brighter in the label's channel and along the attribute's row."""
    rows = make_rows(counts, seed=seed)
    pixels = np.random.default_rng(seed).integers(90, size=(len(rows), side, side, 3), dtype=np.uint8)
    pixels[np.arange(len(rows)), :, :, rows.y] += 100
    pixels[np.arange(len(rows)), rows.a] += 60
    return replace(rows, X=pixels)


def tiny_backbone(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(0.1), nn.AdaptiveAvgPool2d(2))


def same_weights(first, second):
    one, other = (network.state().arrays | vars(network.head) for network in (first, second))
    return all(np.array_equal(one[name], other[name], equal_nan=True) for name in one)


def as_files(pixels, folder):
    for row, image in enumerate(pixels):
        Image.fromarray(image).save(folder / f"{row:03}.png")
    return [folder / f"{row:03}.png" for row in range(len(pixels))]


QUICK = {
    "finetune": FineTune(backbone=tiny_backbone(), size=12, steps=25, batch_size=32, learning_rate=0.02),
    "convnet": ConvNet(steps=15, batch_size=24, learning_rate=2e-3),
}


@pytest.mark.parametrize("counts", [[[40, 4], [6, 30]], AWKWARD])
@pytest.mark.parametrize("name", [*ch.PAPER_ALGORITHMS, "logit_adjustment_weighted", "irm"])
def test_a_frozen_backbone_and_full_batches_agree_with_the_batched_solver(name, counts):
    rows, backbone, algorithm = make_images(counts), load_backbone(tiny_backbone(), size=12), BUILT_IN[name]
    backbone.requires_grad_(False).network[2].p = 0
    features = replace(rows, X=backbone(torch.from_numpy(rows.X)).numpy())
    expected = algorithm.fit(features, Paper(steps=40), 3, CPU).weight
    head = nn.Linear(*expected.shape[::-1], bias=False)
    head.weight.data = torch.from_numpy(initial_weight(*expected.shape, 3))
    if name == "irm":
        loss = InvariantLoss(rows, algorithm)
    else:
        stated = algorithm.objective(rows, np.random.default_rng(3))
        loss = Loss(rows, stated[0] if isinstance(stated, list) else stated)
    full = Schedule(
        steps=40, batch_size=None, optimizer="adam", group_pace=1, precision="float32", freeze_norm=True
    )
    fit_network(nn.Sequential(backbone, head), loss, full, device="cpu")
    np.testing.assert_allclose(head.weight.detach(), expected, atol=2e-5)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=40).filter(any), st.integers(0, 99))
def test_an_epoch_draws_each_row_its_due_number_of_times(weights, seed):
    weights = np.array(weights, dtype=float)
    drawn = np.bincount(epoch_order(weights, np.random.default_rng(seed)), minlength=len(weights))
    due = weights / weights.sum() * np.count_nonzero(weights)
    assert (np.abs(drawn - due) < 1).all() and not drawn[weights == 0].any()


@given(st.integers(0, 999), st.integers(1, 100))
def test_a_hold_out_keeps_subjects_whole_and_empties_no_group(seed, people):
    rows, rng = make_rows(AWKWARD), np.random.default_rng(seed)
    rows = replace(rows, subjects=rng.integers(people, size=len(rows)))
    held = hold_out(rows, 0.3, rng)
    assert not set(rows.subjects[held]) & set(rows.subjects[~held])
    assert np.array_equal(rows.take(~held).counts > 0, rows.counts > 0)


def spy_on_splits(monkeypatch):
    """A list that gains the split of each network that is trained."""
    seen, minimise = [], FineTune.minimise

    def spy(self, loss, split, *rest):
        seen.append(split)
        return minimise(self, loss, split, *rest)

    monkeypatch.setattr(FineTune, "minimise", spy)
    return seen


def test_the_estimators_own_split_follows_subjects(monkeypatch):
    rows, seen = make_images([[50, 50], [50, 50]]), spy_on_splits(monkeypatch)
    people = [f"patient {row // 2}" for row in range(200)]
    ch.RobustClassifier("erm", recipe=ConvNet(steps=1)).fit(rows.X, rows.y, rows.a, subjects=people)
    (kept,) = seen
    assert 10 <= len(kept.validation) == 200 - len(kept.train) <= 30
    assert not set(kept.train.subjects) & set(kept.validation.subjects)


def interruptible(folder, optimizer):
    """A run with dropout, batch norm, augmentation and GroupDRO; Adam's is in mixed precision."""
    settings = {
        "steps": 20,
        "batch_size": 16,
        "check_every": 4,
        "decay": "cosine",
        "augment": ("flip", "crop"),
    }
    recipe = FineTune(backbone=tiny_backbone(), size=12, pretrained=False, optimizer=optimizer, **settings)
    recipe = replace(recipe, precision="bfloat16" if optimizer == "adam" else "float32")
    return get_algorithm("groupdro").fit(make_images(AWKWARD), replace(recipe, checkpoints=folder), 0, CPU)


def stop_at(step, action):
    """`Loss.value`, with `action` part of the way through a run of 20 steps."""
    value = Loss.value
    return lambda self, logits, draw, done: action() if done >= step / 20 else value(self, logits, draw, done)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    script = (
        f"from tests.test_finetuning import *; torch.set_num_threads({torch.get_num_threads()});"
        "Loss.value = stop_at(10, lambda: os.kill(os.getpid(), signal.SIGKILL));"
        f"interruptible({str(tmp_path)!r}, 'adam')"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    (path,) = tmp_path.glob("*.safetensors")
    assert len(Checkpoint.load(path).losses) == 8
    assert same_weights(interruptible(tmp_path, "adam"), interruptible(None, "adam"))
    assert list(tmp_path.glob("*.safetensors")) == [path] and Checkpoint.load(path).finished


def test_resuming_repeats_no_step(tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    alone, steps, value = interruptible(None, "sgd"), [], Loss.value
    monkeypatch.setattr(Loss, "value", stop_at(14, interrupt))
    with pytest.raises(KeyboardInterrupt):
        interruptible(tmp_path, "sgd")
    monkeypatch.setattr(Loss, "value", lambda *given: steps.append(given[3]) or value(*given))
    for _ in range(2):
        assert same_weights(interruptible(tmp_path, "sgd"), alone) and len(steps) == 8


@pytest.mark.parametrize(
    ("failure", "kind", "advice"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), MemoryError, "Lower batch_size from 16"),
        (lambda: torch.full((), np.nan, requires_grad=True), FloatingPointError, "Lower learning_rate"),
    ],
)
def test_a_failed_run_says_what_to_change_and_can_go_on(failure, kind, advice, monkeypatch, tmp_path):
    rows, recipe = make_images(AWKWARD), ConvNet(steps=20, batch_size=16, check_every=4)
    with monkeypatch.context() as patch, pytest.raises(kind, match=f"{advice}.*step 8 is kept") as caught:
        patch.setattr(Loss, "value", stop_at(10, failure))
        recipe.train(Split(rows), 0, CPU)
    (path,) = (tmp_path / "cache/checkpoints").iterdir()
    assert repr(str(path)) in str(caught.value)
    history = (
        replace(recipe, batch_size=8, learning_rate=1e-4, resume=path).train(Split(rows), 0, CPU).history
    )
    assert len(history) == 20 and history["loss"].tolist()[:8] == Checkpoint.load(path).losses
    with pytest.raises(ValueError, match="other rows"):
        replace(recipe, resume=path).train(Split(make_images(AWKWARD, seed=1)), 0, CPU)


def test_too_high_a_rate_diverges():
    with pytest.raises(FloatingPointError, match="Lower learning_rate from 1e"):
        replace(QUICK["finetune"], learning_rate=1e9).train(Split(make_images(AWKWARD)), 0, CPU)


def test_training_ends_on_the_best_check_and_patience_stops_it(tmp_path):
    rows = make_images([[20, 20], [20, 20]])
    contrary = Split(rows, replace(rows, y=1 - rows.y))
    recipe = replace(QUICK["finetune"], check_every=2, patience=3, precision="float32")
    stopped = recipe.train(contrary, 0, CPU)
    assert len(stopped.history) == 8
    early = replace(recipe, steps=2, checkpoints=tmp_path).train(contrary, 0, CPU)
    extended = replace(recipe, resume=next(tmp_path.glob("*.safetensors"))).train(contrary, 0, CPU)
    for network in (stopped, extended):
        np.testing.assert_array_equal(network.logits(rows.X), early.logits(rows.X))


def test_files_and_workers_change_nothing_and_global_state_is_untouched(tmp_path):
    rows, recipe = make_images([[20, 5], [5, 20]]), replace(QUICK["finetune"], steps=6)
    before = torch.get_rng_state()
    models = [
        ch.RobustClassifier("lisa", recipe=replace(recipe, workers=workers), random_state=0).fit(
            X, rows.y, rows.a
        )
        for X, workers in ((rows.X, 0), (as_files(rows.X, tmp_path), 3))
    ]
    assert same_weights(*(model.model_ for model in models)) and torch.equal(before, torch.get_rng_state())


def test_fits_in_threads_equal_fits_in_turn():
    split, recipe = Split(make_images([[20, 5], [5, 20]])), replace(QUICK["finetune"], steps=15)
    before = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda seed: recipe.train(split, seed, CPU), range(3)))
    assert torch.equal(before, torch.get_rng_state())
    assert all(same_weights(network, recipe.train(split, seed, CPU)) for seed, network in enumerate(together))


def test_a_checkpoint_tells_torch_data_sets_apart(tmp_path):
    rows, schedule = (
        make_rows([[20], [20]], signal=4),
        Schedule(steps=30, learning_rate=0.1, checkpoints=tmp_path),
    )
    for sign in (1, -1, 1):
        torch.manual_seed(0)
        network, X = nn.Linear(6, 2), sign * torch.tensor(rows.X)
        fit_network(network, Loss(replace(rows, X=torch.utils.data.TensorDataset(X))), schedule)
        assert (network(X).argmax(1).numpy() == rows.y).mean() > 0.9
    assert len(list(tmp_path.iterdir())) == 2


def test_a_network_keeps_its_grey_scale_and_predicts_without_its_gpu(tmp_path):
    y = np.arange(20) % 2
    files = as_files(np.uint16(200 + 2800 * y[:, None, None] + np.zeros((20, 12, 12))), tmp_path)
    model = ch.RobustClassifier("erm", recipe=QUICK["finetune"], random_state=0).fit(files, y)
    model.save(tmp_path / "model")
    loaded = ch.load(tmp_path / "model", backbone=tiny_backbone())
    assert [loaded.predict([file])[0] for file in files[:2]] == [0, 1]
    assert np.array_equal(replace(model.model_, device="cuda:99").logits(files), model.model_.logits(files))


def test_training_counts_all_unreadable_images(tmp_path):
    rows = make_images([[5], [5]])
    files = as_files(rows.X, tmp_path)
    for file in files[:3]:
        os.truncate(file, 100)
    with pytest.raises(ValueError, match="3 of 10 images"):
        ch.RobustClassifier("erm", recipe=replace(QUICK["finetune"], hold_out=0)).fit(files, rows.y)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_any_module_trains_on_a_torch_data_set(precision):
    rows = make_rows([[100], [100]], signal=4)
    data = torch.utils.data.TensorDataset(torch.tensor(rows.X), torch.tensor(rows.y))
    network = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 2))
    schedule = Schedule(steps=60, learning_rate=0.05, precision=precision)
    losses = fit_network(network, Loss(replace(rows, X=data)), schedule, device="cpu")["loss"]
    assert losses.iloc[-1] < 0.1 and (network(data.tensors[0]).argmax(1).numpy() == rows.y).mean() > 0.97


def published_irm(logits, rows, strength):
    total = 0
    for a in range(rows.n_attributes):
        scale = torch.ones((), requires_grad=True)
        risk = cross_entropy(logits[rows.a == a] * scale, torch.tensor(rows.y[rows.a == a]))
        total += risk + strength * torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2
    return total / rows.n_attributes


def test_irm_equals_the_gradient_of_a_dummy_scale():
    rows = make_rows(AWKWARD)
    logits, loss = torch.tensor(rows.X[:, :3], requires_grad=True), InvariantLoss(rows, IRM(balanced=False))
    expected = published_irm(logits, rows, 100)
    whole, gradient = loss.value_and_gradient(logits.detach().T, 1)
    for value in (loss.value(logits, loss.draw(0, None, 0), 1), whole):
        torch.testing.assert_close(value, expected, rtol=1e-4, atol=0)
    torch.testing.assert_close(gradient.T, torch.autograd.grad(expected, logits)[0], rtol=1e-3, atol=1e-4)


def test_irms_minibatch_penalty_is_unbiased():
    rows = make_rows([[3, 2], [1, 4]])
    logits, loss = torch.tensor(rows.X[:, :2]), InvariantLoss(rows, IRM(balanced=False))
    pairs = [np.array(pair) for pair in np.ndindex(10, 10)]
    mean = sum(loss.weights[p].prod() * loss.value(logits[p], Draw(p, np.full(2, 0.5)), 1) for p in pairs)
    assert float(mean) == pytest.approx(published_irm(logits, rows, 100).item(), rel=1e-3)


def test_converged_irm_starts_from_reweighting_and_lowers_the_penalty():
    rows = make_rows([[60, 30], [20, 70]], 20)
    plain, off, on = (
        a.fit(rows, Converged(), 0, CPU) for a in (BUILT_IN["reweight"], IRM(strength=0), IRM())
    )
    np.testing.assert_allclose(off.logits(rows.X), plain.logits(rows.X), atol=0.02)
    loss = InvariantLoss(rows, IRM())
    after, before = (
        loss.value(torch.tensor(m.logits(rows.X)).float(), loss.draw(0, None, 0), 1) for m in (on, off)
    )
    assert after < before - 0.05


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_lisa_pairs_differ_in_exactly_one_of_label_and_attribute(share):
    rows = make_rows(AWKWARD)
    draw = MixedLoss(rows, LISA(within_label=share)).draw(0, 7000, 0)
    same_label, same_domain = (codes[draw.rows] == codes[draw.partner] for codes in (rows.y, rows.a))
    assert (same_label ^ same_domain).all() and same_label.mean() == pytest.approx(share, abs=0.02)
    assert set(np.bincount(rows.groups[draw.rows])) == {0, 1000}
    assert draw.blend.var() == pytest.approx(1 / 20, rel=0.05)


def test_lisas_loss_is_cross_entropy_on_blended_labels():
    rows = make_rows(AWKWARD)
    loss, logits = MixedLoss(rows, LISA()), torch.tensor(rows.X[:50, :3])
    draw, one_hot = loss.draw(0, 50, 0), np.eye(3)[rows.y]
    soft = draw.blend[:, None] * one_hot[draw.rows] + (1 - draw.blend[:, None]) * one_hot[draw.partner]
    torch.testing.assert_close(loss.value(logits, draw, 0), cross_entropy(logits, torch.tensor(soft).float()))


@pytest.mark.parametrize("recipe", ["paper", "converged"])
@pytest.mark.parametrize("name", ["irm", "lisa", "dfr", "dfr_validation"])
def test_the_new_candidates_beat_erm_on_a_spurious_task(name, recipe):
    tasks = ch.synthetic_tasks([1500], [5], [8], [ch.Shift(spurious=0.95)])
    erm, robust = ch.build_meta_dataset(tasks, ["erm", name], recipe, descriptors=[])["worst_group_error"]
    assert robust < erm - 0.1


def test_dfr_keeps_erms_features_and_fits_its_head_to_the_rows_named():
    rows, recipe = make_images([[30, 10], [10, 30]]), QUICK["convnet"]
    split = Split(rows, replace(rows, y=1 - rows.y))
    erm, on_train, on_validation = (
        BUILT_IN[n].train(split, recipe, 0, CPU) for n in ("erm", "dfr", "dfr_validation")
    )
    np.testing.assert_array_equal(erm.features(rows.X), on_validation.features(rows.X))
    assert (on_train.logits(rows.X).argmax(1) == rows.y).all()
    assert (on_validation.logits(rows.X).argmax(1) != rows.y).all()


def test_dfr_still_predicts_a_class_that_validation_lacks():
    rows = make_rows([[20, 20]] * 3, signal=6)
    model = DFR(on="validation").train(Split(rows, rows.take(rows.y < 2)), Converged(), 0, CPU)
    assert worst_group_error(model.logits(rows.X).argmax(1), rows) < 0.2


def test_an_average_of_networks_has_their_mean_logits():
    rows, algorithm, recipe = (
        make_images([[9, 5], [5, 9]]),
        Undersample(draws=2),
        ConvNet(steps=2, hold_out=0),
    )
    [parts] = recipe.solve([Problem(rows, algorithm.objective(rows, np.random.default_rng(0)), 0)], CPU)
    mean = np.mean([part.logits(rows.X) for part in parts], axis=0)
    np.testing.assert_allclose(algorithm.fit(rows, recipe, 0, CPU).logits(rows.X), mean, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "own"),
    [
        ({"recipe": ConvNet(steps=15, batch_size=24, augment="flip")}, False),
        ({"recipe": FineTune(pretrained=False, size=16, steps=1, batch_size=4)}, False),
        ({"recipe": FineTune(backbone="test_vit", pretrained=False, size=32, steps=1, batch_size=4)}, False),
        ({"recipe": QUICK["finetune"]}, True),
        ({"backbone": load_backbone(tiny_backbone(), size=12)}, True),
    ],
)
def test_an_image_model_is_saved_and_predicts_from_paths(settings, own, tmp_path):
    rows, path = make_images([[20, 5], [5, 20]]), tmp_path / "model.safetensors"
    labels, files = np.array(["cat", "dog"])[rows.y], as_files(rows.X, tmp_path)
    model = clone(ch.RobustClassifier("dfr", random_state=0, **settings))
    model.fit(
        rows.X, labels, np.where(np.arange(50) < 5, np.nan, rows.a), X_val=files[:9], y_val=labels[:9]
    ).save(path)
    if own:
        with pytest.raises(ValueError, match="backbone of your own"):
            ch.load(path)
    loaded = ch.load(path, backbone=tiny_backbone(seed=1) if own else None)
    np.testing.assert_allclose(loaded.predict_proba(files), model.predict_proba(rows.X), atol=1e-6)
    assert loaded.score(files, labels) > 0.9
    assert own or loaded.recipe == model.recipe


def test_a_named_frozen_backbone_is_remembered(data_root, tmp_path):
    rows = make_images([[4], [4]])
    ch.RobustClassifier("erm").fit(as_files(rows.X, tmp_path), rows.y).save(tmp_path / "model")
    loaded = ch.load(tmp_path / "model")
    assert (loaded.predict(tmp_path) == rows.y).all() and loaded.score(ch.embed(tmp_path), rows.y) == 1


def test_validation_rows_take_the_training_codes_and_predicted_attributes():
    rows, held = (make_rows([[80, 80], [80, 80]], 40, seed) for seed in (0, 1))
    held = held.take(held.y == 1)
    encoded = encode(rows.X, rows.y + 5, rows.a, X_val=held.X, y_val=held.y + 5)
    validation = find_groups(encoded, None, 0).of(encoded.split).validation
    assert (validation.y == 1).all() and (validation.a == held.a).mean() > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: {"X_val": r.X}, "both X_val and y_val"),
        (lambda r: {"X_val": r.X, "y_val": r.y + 1}, "y_val holds 2"),
        (lambda r: {"X_val": r.X[1:], "y_val": r.y}, "X_val has 39 rows"),
        (lambda r: {"X_val": np.zeros((40, 8, 8, 3), np.uint8), "y_val": r.y}, "fitted on features"),
        (lambda r: {"subjects": [1, 2]}, "subjects has 2"),
        (lambda r: {"X": np.zeros((40, 3, 8, 8), np.float32)}, "uint8 pixels"),
        (lambda r: {"X": ["absent.png"] * 40}, "Image 0 is missing"),
    ],
)
def test_bad_inputs_are_named(change, message):
    rows = make_rows([[10, 10], [10, 10]])
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        ch.RobustClassifier().fit(**{"X": rows.X, "y": rows.y} | change(rows))


@pytest.mark.parametrize(
    "setting",
    [{"steps": 0}, {"optimizer": "adan"}, {"backbone": "resnet"}, {"learning_rate": -1}, {"hold_out": 1}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        FineTune(**setting)


def test_image_tasks_fine_tune_without_test_rows_and_are_described_by_features(monkeypatch, tmp_path):
    rows, seen = make_images([[40, 40], [40, 40]]), spy_on_splits(monkeypatch)
    features = rows.X[:, :2].reshape(len(rows), -1)[:, ::4]
    (task,) = ch.resampled_tasks(rows.X, rows.y, rows.a, [40], [ch.Shift(spurious=0.8)], features=features)
    tuned = ch.build_meta_dataset([task], ["erm", "dfr_validation"], QUICK["convnet"], tmp_path / "meta")
    assert (tuned["worst_group_error"] < 0.3).all() and (tuned["dimension"] == 18).all()
    splits, frozen = task.load(), task.embedded().load()
    shown = {image.tobytes() for r in seen for image in (*r.train.X, *r.validation.X)}
    assert len(shown) == 40 + len(splits.validation) and not shown & {
        image.tobytes() for image in splits.test.X
    }
    np.testing.assert_array_equal(frozen.test.X, splits.test.X[:, :2].reshape(20, -1)[:, ::4])
    assert ch.build_meta_dataset([task], ["lda"], "converged")["worst_group_error"][0] < 0.3
    again = replace(QUICK["convnet"], workers=2, progress=False)
    ch.build_meta_dataset([task], ["erm"], again, tmp_path / "meta")
    assert len(seen) == 2


def test_a_pool_of_files_is_known_by_their_content(tmp_path):
    rows = make_images([[9, 9], [9, 9]])
    files = as_files(rows.X, tmp_path)
    ids = []
    for shade in (0, 0, 255):
        Image.new("RGB", (4, 4), shade).save(files[0])
        ids.append(ch.resampled_tasks(files, rows.y, rows.a, [8], [ch.Shift()])[0].id)
    assert ids[0] == ids[1] != ids[2]


def test_features_are_refused_by_a_fine_tuning_recipe():
    with pytest.raises(ValueError, match="trains a network on images"):
        ch.build_meta_dataset(ch.synthetic_tasks([40], [2], [1], [ch.Shift()]), ["erm"], "finetune")
    with pytest.raises(ValueError, match="image paths or uint8"):
        ch.RobustClassifier(recipe="convnet").fit(np.eye(4), [0, 0, 1, 1])


def test_colored_mnist_fools_erm_but_not_groupdro(data_root):
    data = colored_mnist(data_root)
    rows, test = data.rows("train"), data.rows("test")
    [models] = train(
        [BUILT_IN["erm"], BUILT_IN["groupdro"]], [Split(rows)], ConvNet(steps=300, hold_out=0), [0], CPU
    )
    erm, robust = (1 - worst_group_error(model.logits(test.X).argmax(1), test) for model in models)
    assert erm < 0.4 and robust > 0.65


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "float16", "float32"])
@pytest.mark.parametrize("name", ["groupdro", "logit_correction", "irm", "lisa", "dfr"])
def test_a_network_trains_on_the_gpu_and_predicts_alike_on_the_cpu(name, precision, tmp_path):
    rows = make_images(AWKWARD)
    recipe = ConvNet(steps=60, batch_size=24, check_every=25, precision=precision, augment=("flip", "crop"))
    before = torch.cuda.get_rng_state()
    network = BUILT_IN[name].fit(rows, replace(recipe, checkpoints=tmp_path), 0, torch.device("cuda"))
    on_cpu = replace(network, device="cpu", precision="float32")
    for model in (network, on_cpu):
        assert (model.logits(rows.X).argmax(1) == rows.y).mean() > 0.9
    assert torch.equal(before, torch.cuda.get_rng_state())


@pytest.mark.gpu
def test_a_gpu_out_of_memory_names_the_batch_size(monkeypatch):
    monkeypatch.setattr(Loss, "value", stop_at(1, lambda: torch.empty(2**42, device="cuda")))
    with pytest.raises(MemoryError, match=r"on cuda\. Lower batch_size"):
        ConvNet(steps=20).train(Split(make_images(AWKWARD)), 0, torch.device("cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize("recipe", [Paper(steps=100), Converged()])
@pytest.mark.parametrize("name", ["irm", "lisa", "dfr"])
def test_the_new_candidates_agree_on_gpu_and_cpu(name, recipe):
    rows = make_rows([[200, 40], [30, 200]])
    cpu, gpu = (BUILT_IN[name].fit(rows, recipe, 0, torch.device(d)).logits(rows.X) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu, cpu, atol=0.05)
