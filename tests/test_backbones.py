import os
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageOps
from torch import nn

import chameleon as ch
from chameleon.backbones import embedding
from chameleon.backbones.images import list_images, open_image, square_pixels
from chameleon.backbones.models import Backbone, load_backbone
from chameleon.devices import pick_device, prediction_device

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 20, 30, 3), dtype=np.uint8)
GREY = PIXELS[0, :, :, 0]


class Means(nn.Module):
    """Mean colour times a number that is in no state dict."""

    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = scale

    def forward(self, images):
        return self.scale * images.view(len(images), 3, -1).mean(dim=2)


def cosines(a, b):
    return torch.cosine_similarity(torch.tensor(a).float(), torch.tensor(b).float()).numpy()


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHAMELEON_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "images").mkdir()
    paths = [tmp_path / f"images/{i:02}.png" for i in range(len(PIXELS))]
    for path, pixels in zip(paths, PIXELS, strict=True):
        Image.fromarray(pixels).save(path)
    return paths


@pytest.fixture
def decoded(monkeypatch):
    """The images that went to the network."""
    seen = []

    def spy(source, *args):
        seen.append(source)
        return square_pixels(source, *args)

    monkeypatch.setattr(embedding, "square_pixels", spy)
    return seen


@pytest.mark.parametrize(
    ("image", "name"),
    [
        *[(Image.fromarray(GREY).convert(mode), "a.PNG") for mode in ("L", "LA", "P", "RGBA")],
        (Image.fromarray(GREY).convert("CMYK"), "a.tif"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "a.png"),
        (Image.fromarray(np.rint(GREY * (4095 / 255)).astype(np.uint16)), "a.png"),
        (Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), "a.tif"),
        (Image.fromarray(np.rint(GREY * (2048 / 255)).astype(np.int32) - 1024), "a.tif"),
        (Image.fromarray(GREY / np.float32(255)), "a.tif"),
    ],
)
def test_every_mode_gives_the_same_rgb(tmp_path, image, name):
    image.save(tmp_path / name)
    assert np.array_equal(open_image(tmp_path / name), np.dstack([GREY] * 3))


def test_a_data_set_of_deep_greys_has_one_scale(tmp_path):
    scans = {
        name: np.full((8, 8), level, np.uint16) for name, level in [("a", 3000), ("b", 3000), ("c", 200)]
    }
    scans["b"][0, 0] = 65535
    for name, values in scans.items():
        Image.fromarray(values).save(tmp_path / f"{name}.png")
    plain = Backbone(nn.Flatten(), 8, mean=[0] * 3, std=[1] * 3)
    together = ch.embed(tmp_path, plain)[:, 36]
    np.testing.assert_allclose(together, np.array([3000, 3000, 200]) / 4095, atol=1 / 255)
    assert ch.embed([tmp_path / "c.png"], plain, grey_range=(0, 4095))[0, 36] == together[2]
    assert ch.embed([tmp_path / "c.png"], plain, grey_range=(0, 400))[0, 36] == pytest.approx(0.5, abs=0.01)


def test_a_stack_is_refused_but_a_preview_is_passed_over(tmp_path):
    page = Image.fromarray(PIXELS[0])
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "preview.tif", save_all=True, append_images=[page.reduce(2)])
    assert np.array_equal(open_image(tmp_path / "preview.tif"), PIXELS[0])
    with pytest.raises(ValueError, match=r"stack\.tif.*stack of 2 pages"):
        open_image(tmp_path / "stack.tif")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_malformed_exif_tag_does_not_stop_the_turn(tmp_path, orientation):
    turn = struct.pack("<HHII", 0x0112, 3, 1, orientation)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 4, b"abc")
    for name, tags in [("sound.jpg", [turn]), ("malformed.jpg", [turn, resolution_as_text])]:
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + b"".join(tags) + bytes(4)
        Image.fromarray(PIXELS[0]).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / "sound.jpg") as sound:
        assert np.array_equal(open_image(tmp_path / "malformed.jpg"), ImageOps.exif_transpose(sound))


def test_images_are_listed_in_one_order_on_every_system(tmp_path):
    for name in ("cat2.png", "cat\\1.png"):  # "2" sorts between "/" and Windows' separator
        (tmp_path / name).touch()
    assert [Path(path).name for path in list_images(tmp_path)] == ["cat\\1.png", "cat2.png"]


def test_images_come_upright_and_on_white(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in "turned.png", "turned.tif":
        Image.fromarray(np.rot90(PIXELS[0])).save(tmp_path / name, exif=exif)
        assert np.array_equal(open_image(tmp_path / name), PIXELS[0])
    assert np.asarray(open_image(Image.new("RGBA", (2, 2)))).min() == 255


@pytest.mark.parametrize("shape", [(218, 178), (20, 301), (64, 64), (7, 9)])
def test_resizing_equals_torchvisions(shape):
    from torchvision.transforms import functional

    image = Image.fromarray(PIXELS[0]).resize(shape)
    cropped = functional.center_crop(functional.resize(image, 32, Image.Resampling.BICUBIC), 32)
    assert np.abs(square_pixels(image, 32, crop=True).astype(int) - np.asarray(cropped)).max() <= 2
    assert np.array_equal(
        square_pixels(image, 32), functional.resize(image, (32, 32), Image.Resampling.BICUBIC)
    )


def test_every_form_of_input_gives_the_same_features(paths, tmp_path):
    expected = (PIXELS.mean(axis=(1, 2)) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.save(tmp_path / "features.npy", expected)
    np.save(tmp_path / "pixels.npy", PIXELS)
    series = pd.Series(map(str, paths), index=range(12, 0, -1))
    forms = [
        paths,
        iter(paths),
        series,
        paths[0].parent,
        PIXELS,
        torch.tensor(PIXELS),
        map(Image.fromarray, PIXELS),
    ]
    for images in [*forms, tmp_path / "features.npy", tmp_path / "pixels.npy"]:
        features = ch.embed(images, Means(), cache=False, batch_size=5)
        assert features.dtype == np.float32
        np.testing.assert_allclose(features, expected, atol=0.01)


def test_the_cache_follows_content_not_names(paths, decoded):
    first = ch.embed(paths, Means())
    decoded.clear()
    renamed = paths[1].rename(paths[1].with_name("renamed.png"))
    assert np.array_equal(ch.embed([renamed, paths[0], renamed], Means()), first[[1, 0, 1]]) and not decoded
    before = paths[0].stat()
    Image.fromarray(255 - PIXELS[0]).save(paths[0])
    os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not np.allclose(ch.embed([paths[0], paths[2], paths[0]], Means())[2], first[0])
    assert decoded == [paths[0]]


def test_the_cache_tells_models_and_preprocessing_apart(paths, decoded):
    calls = [(Means(), {}), (Means(2), {}), (Means(), {"crop": True}), (Means(), {"size": 8})]
    for model, options in calls * 2:
        ch.embed(paths[:1], model, **options)
    assert len(decoded) == len(calls)


def test_a_bad_image_is_named_and_finished_work_is_kept(paths, decoded):
    whole = paths[10].read_bytes()
    paths[10].write_bytes(whole[:200])
    with pytest.raises(ValueError, match=r"10\.png cannot be decoded"):
        ch.embed(paths, Means(), batch_size=4)
    paths[10].write_bytes(whole)
    decoded.clear()
    resumed = ch.embed(paths, Means())
    assert sorted(decoded) == paths[10:]
    np.testing.assert_allclose(resumed, ch.embed(paths, Means(), cache=False), atol=1e-6)


def test_all_unreadable_images_are_counted(paths):
    for path in paths[2::3]:
        os.truncate(path, 200)
    paths[0].unlink()
    with pytest.raises(ValueError, match=r"(?s)5 of 12 images.*00\.png.*11\.png"):
        ch.embed(paths, Means())


def test_only_a_cache_that_was_asked_for_must_be_writable(paths, monkeypatch):
    monkeypatch.setenv("CHAMELEON_CACHE", str(paths[0] / "cache"))
    assert np.array_equal(ch.embed(paths, Means()), ch.embed(paths, Means(), cache=False))
    with pytest.raises(NotADirectoryError):
        ch.embed(paths, Means(), cache=paths[0] / "cache")


@pytest.mark.parametrize(("name", "side"), [("test_vit", 160), ("test_efficientnet", 160)])
def test_a_timm_model_runs_at_its_own_size(name, side):
    import timm

    backbone = load_backbone(name, pretrained=False)
    plain = timm.create_model(name, num_classes=0).eval()
    plain.load_state_dict(backbone.network.state_dict())
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(plain) | {"crop_pct": 1})
    image = Image.fromarray(PIXELS[0]).resize((side, side))
    expected = plain(transform(image)[None]).detach().numpy()
    for model in (backbone, plain):
        np.testing.assert_allclose(ch.embed([image], model, cache=False), expected, atol=1e-4)
    assert cosines(ch.embed([image], backbone, precision="bfloat16"), expected) > 0.99
    assert load_backbone(name, pretrained=False, size=64).width == expected.shape[1]


def test_a_backbone_keeps_its_constants_beside_its_weights():
    elsewhere = Backbone(nn.Conv2d(3, 2, 4, device="meta"), size=4)
    assert elsewhere.probe().device.type == "meta"


def test_a_device_that_cannot_work_is_refused():
    for device, cause in [("mps", "not supported"), ("cuda:99", "torch sees"), ("gpu", "names no device")]:
        with pytest.raises(ValueError, match=cause):
            ch.embed(PIXELS, Means(), device=device)
    assert prediction_device("cuda:99") == pick_device()


def test_float32_turns_tf32_off_while_the_network_runs():
    module, seen = Means(), []
    before = torch.backends.cudnn.conv.fp32_precision
    module.register_forward_hook(lambda *_: seen.append(torch.backends.cudnn.conv.fp32_precision))
    ch.embed(PIXELS[:1], module, precision="float32")
    assert seen[-1] == "ieee" and torch.backends.cudnn.conv.fp32_precision == before != "ieee"


def test_a_damaged_shard_is_recomputed(paths, tmp_path):
    first = ch.embed(paths, Means())
    (shard,) = (tmp_path / "cache").rglob("*.safetensors")
    shard.write_bytes(shard.read_bytes()[:-5])
    assert np.array_equal(ch.embed(paths, Means()), first)


def test_bad_input_gets_its_cause(tmp_path):
    (tmp_path / "scan").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "page.jpg").write_text("<html>")
    cases = {
        "gone.jpg": [tmp_path / "gone.jpg"],
        "scan is a DICOM": [tmp_path / "scan"],
        "page.jpg is not an image": [tmp_path / "page.jpg"],
        "no images": [],
        "Image 0 is float64": PIXELS / 255,
        r"shape \(3, 20, 30\)": PIXELS.transpose(0, 3, 1, 2),
        "Image 1 is None": [tmp_path / "scan", None],
    }
    for cause, images in cases.items():
        with pytest.raises((ValueError, FileNotFoundError), match=cause):
            ch.embed(images, Means())
    with pytest.raises(ValueError, match="Valid names: resnet18, resnet50, clip, dinov2"):
        ch.embed(PIXELS, "resnet-18")
    with pytest.raises(ValueError, match="NaN or infinity"):
        ch.embed(PIXELS, Means(np.nan))


def test_the_users_module_and_random_state_are_untouched():
    module = nn.Sequential(nn.Conv2d(3, 2, 1), nn.BatchNorm2d(2), nn.Dropout(), nn.AdaptiveAvgPool2d(1))
    state = torch.get_rng_state()
    assert ch.embed(PIXELS, module, size=8, precision="bfloat16").shape == (12, 2)
    assert load_backbone("resnet18", pretrained=False, size=32).width == 512
    assert module.training and module[0].weight.dtype == torch.float32 and module[1].num_batches_tracked == 0
    assert torch.equal(state, torch.get_rng_state())


def test_memory_does_not_grow_with_the_images():
    images = np.random.default_rng(0).integers(0, 256, (400, 4, 4), dtype=np.uint8)
    ch.embed(images[:1], Means(), size=128)
    tracemalloc.start()
    ch.embed(images, Means(), size=128, batch_size=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * 128 * 128 * 3 / 5


def test_the_fast_path_equals_the_plain_network():
    backbone = load_backbone("resnet18", pretrained=False, size=32)
    pixels = np.stack([square_pixels(image, 32) for image in PIXELS])
    backbone.train()(torch.tensor(pixels))  # gives the batch norms statistics worth folding
    expected = backbone.eval()(torch.tensor(pixels)).detach().numpy()
    np.testing.assert_allclose(ch.embed(PIXELS, backbone, precision="float32"), expected, atol=1e-4)


def test_a_folder_gives_tasks(paths):
    data = ch.Dataset(paths, np.arange(12) % 2, np.arange(12) // 6).embedded(Means())
    (task,) = data.tasks(sizes=[8], shifts=[ch.Shift()])
    assert task.load().train.X.shape == (8, 3)


@pytest.mark.parametrize("name", ["resnet18", "clip"])
def test_celeba_features_agree_with_the_reference(data_root, name):
    paths = ch.load_celeba(root=data_root / "celeba-sample").inputs[::125].tolist()
    names = pd.Index(pd.read_csv(data_root / "celeba/attributes.csv.gz", usecols=["image_id"])["image_id"])
    reference = np.load(data_root / f"celeba/{name}.npy")[[names.get_loc(Path(path).name) for path in paths]]
    assert cosines(ch.embed(paths, name, crop=True), reference).min() > 0.999
    cached = f"import sys, chameleon; chameleon.embed({paths}, {name!r}, crop=True); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", cached], cwd=Path(__file__).parents[1], check=True)


@pytest.mark.parametrize(("name", "width"), [("resnet50", 2048), ("dinov2", 384)])
def test_reduced_precision_keeps_the_features(data_root, name, width):
    paths = sorted((data_root / "coco/val2017").iterdir())
    exact = ch.embed(paths, name, precision="float32")
    assert exact.shape == (4, width) and cosines(ch.embed(paths, name), exact).min() > 0.99


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu():
    backbone = load_backbone("resnet18", pretrained=False, size=64)
    on_cpu = ch.embed(PIXELS, backbone, device="cpu", precision="float32", cache=False)
    assert cosines(ch.embed(PIXELS, backbone, device="cuda", cache=False), on_cpu).min() > 0.999


def test_sizes_past_the_limits_are_refused_before_any_work(tmp_path):
    for call in (lambda: ch.embed([tmp_path / "absent.png"], size=5000), lambda: ch.FineTune(size=5000)):
        with pytest.raises(ValueError, match="at most 4,096"):
            call()
    Image.new("1", (14_000, 14_000)).save(tmp_path / "huge.png")
    with pytest.raises(ValueError, match=r"huge\.png.*exceeds limit"):
        ch.embed([tmp_path / "huge.png"], torch.nn.Flatten(), size=8, cache=False)
