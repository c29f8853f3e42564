import gzip
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import load_digits

import chameleon as ch
from chameleon.data.classics import Pictures, read_cifar, read_idx, read_mnist
from chameleon.data.dataset import SPLITS
from chameleon.data.generated import colour_digits, dominoes

IDX = bytes([0, 0, 8, 1, 0, 0, 0, 2, 5, 7])


def assert_ratios(data, sizes, agreement):
    for split, size, share in zip(SPLITS, sizes, agreement, strict=True):
        counts = data.rows(split).counts
        assert counts.sum() == size
        assert np.abs(counts.diagonal() - share * counts.sum(axis=1)).max() <= 0.5 + 1e-9


def test_the_toy_is_equation_15():
    data = ch.toy()
    published = {
        (4, 5): (3900, 854, 3000),
        (4, 8): (100, 287, 3000),
        (8, 8): (3900, 18, 3000),
        (8, 5): (100, 828, 3000),
    }
    for centre, sizes in published.items():
        group = data.take((data.labels == (centre[1] == 8)) & (data.attributes == (centre[0] == 8)))
        assert tuple(len(group.split(split)) for split in SPLITS) == sizes
        np.testing.assert_allclose(group.inputs.mean(axis=0), centre, atol=0.06)
        np.testing.assert_allclose(np.cov(group.inputs.T), np.eye(2), atol=0.08)


def test_seeds_decide_the_rows():
    small = load_digits()
    digits = Pictures(small.images.astype(np.uint8), small.target)
    for build in ch.toy, lambda seed: colour_digits(digits, seed):
        assert np.array_equal(build(1).inputs, build(1).inputs)
        assert not np.array_equal(build(1).inputs, build(2).inputs)


def test_dominoes_show_their_label_and_attribute_and_share_no_digit_between_splits():
    def halves(ids):
        return [Pictures(np.tile(part[:, None, None], (1, 2, 2)).astype(np.uint8), part % 2) for part in ids]

    digits, pictures = (
        halves([np.arange(40), np.arange(40, 50)]),
        halves([np.arange(200), np.arange(200, 240)]),
    )
    data = dominoes(digits, pictures, 0.2, (0.9, 0.7, 0.05), seed=0)
    top, bottom = data.inputs[:, 0, 0, 0], data.inputs[:, -1, 0, 0]
    assert np.array_equal(top % 2, data.attributes) and np.array_equal(bottom % 2, data.labels)
    assert sum(len(set(top[data.splits == split])) for split in SPLITS) == len(set(top))
    assert sorted(bottom) == list(range(240))
    assert_ratios(data, (160, 40, 40), (0.9, 0.7, 0.05))


def test_kaggles_forms_of_mnist_load_alike(tmp_path):
    pixels, classes = (
        np.random.default_rng(0).integers(256, size=(2, 28, 28), dtype=np.uint8),
        np.uint8([7, 3]),
    )
    for name, array in [("train-images-idx3-ubyte", pixels), ("train-labels-idx1-ubyte", classes)]:
        (tmp_path / "nested" / name).mkdir(parents=True)
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / "nested" / name / name).write_bytes(header + array.tobytes())
    names = ",".join(["label", *(f"pixel{i}" for i in range(784))])
    rows = np.c_[classes, pixels.reshape(2, -1)]
    np.savetxt(tmp_path / "mnist_train.csv", rows, "%d", ",", header=names, comments="")
    for root in (tmp_path / "nested", tmp_path):
        read = read_mnist(root, train=True)
        assert np.array_equal(read.pixels, pixels) and read.classes.tolist() == [7, 3]


def test_a_damaged_idx_file_is_refused(tmp_path):
    for content, cause in (
        (IDX[:-1], "declares 2 values but holds 1"),
        (b"<html>", "web page"),
        (b"abcd", "not an idx"),
    ):
        (tmp_path / "labels").write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            read_idx(tmp_path / "labels")


def test_downloads_go_through_torchvision_and_only_when_needed(tmp_path, monkeypatch):
    calls = []

    def mnist(root, download):
        calls.append(root)
        (root / "MNIST/raw").mkdir(parents=True)
        for name in "train-images-idx3-ubyte", "train-labels-idx1-ubyte":
            (root / "MNIST/raw" / name).write_bytes(IDX)

    def cifar(root, train, download):
        calls.append(root)
        return SimpleNamespace(data=np.zeros((1, 32, 32, 3), np.uint8), targets=[3])

    monkeypatch.setattr("torchvision.datasets.MNIST", mnist)
    monkeypatch.setattr("torchvision.datasets.CIFAR10", cifar)
    for _ in range(2):
        assert read_mnist(tmp_path, True, download=True).classes.tolist() == [5, 7]
    assert read_cifar(tmp_path, True, download=True).classes.tolist() == [3]
    assert calls == [tmp_path, tmp_path]


def test_cifar_batches_with_another_checksum_are_not_opened(tmp_path):
    (tmp_path / "cifar-10-batches-py").mkdir()
    (tmp_path / "cifar-10-batches-py/data_batch_1").write_bytes(b"not the published file")
    with pytest.raises(ValueError, match="incomplete or altered"):
        read_cifar(tmp_path, True)


def test_mnist_equals_torchvisions(data_root, tmp_path):
    from torchvision.datasets import MNIST

    (tmp_path / "MNIST/raw").mkdir(parents=True)
    for path in (data_root / "mnist").glob("*.gz"):
        with gzip.open(path) as packed, (tmp_path / "MNIST/raw" / path.stem).open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    theirs = MNIST(tmp_path, train=False)
    for root in data_root, tmp_path:
        pixels, classes = read_mnist(root, False)
        assert np.array_equal(pixels, theirs.data.numpy()) and np.array_equal(classes, theirs.targets.numpy())


def test_colored_mnist_is_the_papers(data_root):
    data, digits = ch.colored_mnist(data_root), read_mnist(data_root, True)
    assert_ratios(data, (30000, 10000, 20000), (0.8, 0.5, 0.1))
    assert np.array_equal(data.inputs[np.arange(60000), :, :, data.attributes], digits.pixels)
    assert data.inputs.sum() == digits.pixels.sum()
    assert np.mean(data.labels == (digits.classes >= 5)) == pytest.approx(0.75, abs=1e-3)


def test_mcolor_mirrors_two_digit_colored_mnist(data_root):
    mirrored = ch.mcolor(data_root)
    for data in mirrored, ch.colored_mnist(data_root, two_digits=True):
        assert_ratios(data, (5922, 1974, 3950), (0.8, 0.5, 0.1))
    green = mirrored.inputs[..., 1].any(axis=(1, 2))
    assert np.mean(green == mirrored.labels) == pytest.approx(0.75, abs=1e-3)


def test_mnist_fashion_is_the_papers(data_root):
    data = ch.mnist_fashion(data_root)
    assert data.inputs.shape[1:] == (56, 28, 3)
    assert_ratios(data, (10825, 1175, 2000), (0.9, 0.7, 0.05))
    with pytest.raises(FileNotFoundError, match="both the folders"):
        ch.mnist_fashion(data_root / "mnist")


def test_mnist_cifar_is_the_papers(data_root):
    data = ch.mnist_cifar(data_root)
    assert data.inputs.shape[1:] == (64, 32, 3)
    assert_ratios(data, (45000, 5000, 10000), (0.99, 0.7, 0.1))
