"""CelebA, Waterbirds, COCO and users' image folders."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chameleon as ch
from chameleon.data.celeba import PAPER_PAIRS
from chameleon.data.coco import read_coco_pets

NAMES = ["000001.jpg", "000002.jpg", "000003.jpg"]
SPACED = "3\nBlond_Hair Male Smiling \n000001.jpg -1  1  1\n000002.jpg  1 -1  1\n000003.jpg  1  1 -1\n"
CSV = "image_id,Blond_Hair,Male,Smiling\n000001.jpg,-1,1,1\n000002.jpg,1,-1,1\n000003.jpg,1,1,-1\n"
PARTS = "000003.jpg 2\n000001.jpg 0\n000002.jpg 1\n"
PARTS_CSV = "image_id,partition\n" + PARTS.replace(" ", ",")


def write(folder, files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name].encode() if isinstance(files, dict) else b"")


@pytest.mark.parametrize(
    ("folder", "table", "parts", "images"),
    [
        ("celeba", "list_attr_celeba.txt", "list_eval_partition.txt", "img_align_celeba"),
        ("CelebA", "Anno/list_attr_celeba.txt", "Eval/list_eval_partition.txt", "Img/img_align_celeba"),
        (
            "celeba-dataset",
            "list_attr_celeba.csv",
            "list_eval_partition.csv",
            "img_align_celeba/img_align_celeba",
        ),
        ("celebA_v1.0", "list_attr_celeba.csv", "list_eval_partition.csv", "img_align_celeba"),
    ],
)
def test_celebas_layouts_load_alike(tmp_path, folder, table, parts, images):
    contents = (SPACED, PARTS) if table.endswith("txt") else (CSV, PARTS_CSV)
    write(tmp_path / folder, dict(zip((table, parts), contents, strict=True)))
    write(tmp_path / folder / images, NAMES)
    for root in tmp_path, tmp_path / folder:
        data = ch.load_celeba(("blond hair", "Male"), root)
        assert data.inputs.tolist() == [str(tmp_path / folder / images / name) for name in NAMES]
        assert (data.labels.tolist(), data.attributes.tolist()) == ([0, 1, 1], [1, 0, 1])
        assert data.splits.tolist() == ["train", "validation", "test"]


@pytest.mark.parametrize(
    "text",
    [
        SPACED,
        SPACED.replace("\n", "\r\n"),
        SPACED[2:],
        CSV,
        CSV.replace("-1", "0"),
        CSV.replace("image_id", ""),
        CSV.replace("image_id,", ""),
        "\ufeffFaces;;;\n\n" + CSV.replace(",", ";"),
        "3,,,\n" + CSV.replace("image_id,", "").replace("Smiling", "Smiling,"),
        "\n".join(",".join(line.split(",")[::-1]) for line in CSV.replace("image_id", "").splitlines()),
    ],
)
def test_celebas_attribute_files_give_one_table(tmp_path, text):
    write(tmp_path, {"table": text})
    table = ch.read_celeba_attributes(tmp_path / "table")
    assert table.index.tolist() == NAMES
    assert table.to_dict("list") == {"Blond_Hair": [0, 1, 1], "Male": [1, 0, 1], "Smiling": [1, 1, 0]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("202599" + SPACED[1:], "declares 202599 rows .* holds 3"),
        (SPACED[:-4], "data row 3 has 3 fields"),
        (CSV.replace("1,1,-1", "1,0,-1"), "Male of 000003.jpg is 0"),
        (CSV.replace("1,1,-1", "1,,-1"), "Male of 000003.jpg is nan"),
        (CSV.replace("03", "02"), "000002.jpg twice"),
        (PARTS_CSV, "no header with CelebA's attribute names"),
        ("<html>Too many downloads</html>", "web page.*mmlab"),
    ],
)
def test_a_faulty_attribute_file_is_refused(tmp_path, text, cause):
    write(tmp_path, {"table": text})
    with pytest.raises(ValueError, match=cause):
        ch.read_celeba_attributes(tmp_path / "table")


def test_celeba_with_some_images_or_a_misspelt_name(tmp_path):
    write(tmp_path, {"list_attr_celeba.txt": SPACED, "img_align_celeba/000002.jpg": ""})
    with pytest.raises(FileNotFoundError, match=r"2 of 3 images are missing, first .*000001.jpg"):
        ch.load_celeba(root=tmp_path)
    assert ch.load_celeba(root=tmp_path, missing="drop").attributes.tolist() == [0]
    with pytest.raises(ValueError, match="Valid names: Blond_Hair, Male, Smiling"):
        ch.load_celeba(("Blonde", "Male"), tmp_path)


@pytest.mark.parametrize(
    ("loader", "expected"),
    [
        ("load_celeba", "list_attr_celeba.txt"),
        ("load_waterbirds", "metadata.csv"),
        ("load_coco", "instances_train2017.json"),
        ("colored_mnist", "train-images-idx3-ubyte"),
    ],
)
def test_a_missing_data_set_says_what_is_expected_and_from_where(tmp_path, monkeypatch, loader, expected):
    monkeypatch.setenv("CHAMELEON_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=f"{expected}.*{tmp_path}.*comes from http"):
        getattr(ch, loader)()


def test_real_celeba_files(data_root):
    folder = data_root / "celeba"
    blank, subset = (folder / "attribute_files" / name for name in ("blank_first_header.csv", "subset.txt"))
    for path, table in (
        (blank, pd.read_csv(blank, index_col=0)),
        (subset, pd.read_csv(subset, sep=r"\s+", header=1)),
    ):
        pd.testing.assert_frame_equal(ch.read_celeba_attributes(path), (table + 1) // 2, check_names=False)
    with pytest.raises(ValueError, match=r"202599 rows .* holds 500"):
        ch.read_celeba_attributes(folder / "attribute_files/cut_short_crlf.txt")
    table = pd.read_csv(folder / "attributes.csv.gz")
    for pair, columns in PAPER_PAIRS.items():
        data = ch.load_celeba(pair, data_root, features="clip.npy")
        expected = table.groupby([*columns, "partition"]).size().unstack()
        assert data.counts().to_numpy().tolist() == expected.to_numpy().tolist()
    assert len(data.tasks(sizes=[200])) == 55


def test_waterbirds_has_the_papers_groups(data_root, tmp_path):
    table = pd.read_csv(data_root / "waterbirds/metadata.csv")
    table.to_csv(tmp_path / "metadata.csv", sep=";", encoding="utf-8-sig")
    for root in data_root, tmp_path:
        data = ch.load_waterbirds(root, features=np.ones((len(table), 1)))
        assert data.counts()["train"].tolist() == [3498, 184, 56, 1057]
    with pytest.raises(FileNotFoundError, match=r"11,788 images are missing.*nlp.stanford.edu"):
        ch.load_waterbirds(data_root)


def test_subpopbench_paths_may_be_absolute_relative_or_from_windows(tmp_path):
    files = ["a/1.jpg", "a/2.jpg", "e\u0301.jpg"]
    rows = f"id,filename,split,y,a\n1,{tmp_path}/a/1.jpg,0,0,2\n2,a\\2.jpg,1,1,0\n3,é.jpg,2,2,1\n"
    write(tmp_path, dict.fromkeys(files, "") | {"metadata.csv": rows})
    data = ch.load_subpopbench(tmp_path)
    assert all(Path(path).samefile(tmp_path / name) for path, name in zip(data.inputs, files, strict=True))
    assert (data.labels.tolist(), data.attributes.tolist()) == ([0, 1, 2], [2, 0, 1])


def test_pacs_loads_as_an_image_table_with_features(data_root):
    data = ch.load_image_table(
        data_root / "pacs/labels.csv", "label", "style", features=data_root / "pacs/clip.npy"
    )
    assert data.inputs.shape == (9991, 512) and data.rows().counts.shape == (7, 4)


def test_image_folders(tmp_path):
    strays = [".DS_Store", "train/cat/._1.JPG", "train/cat/Thumbs.db", "train/.ipynb_checkpoints/1.png"]
    write(tmp_path, ["train/cat/1.JPG", "train/dog/pups/2.png", "val/dog/3.jpeg", *strays])
    (tmp_path / "train/dog/loop").symlink_to(tmp_path)
    data = ch.load_image_folder(tmp_path)
    assert (data.labels.tolist(), data.splits.tolist()) == (
        ["cat", "dog", "dog"],
        ["train", "train", "validation"],
    )
    assert ch.load_image_folder(tmp_path, ("attribute", "label")).attributes.tolist() == [
        "train",
        "train",
        "val",
    ]
    write(tmp_path, ["val/loose.jpg"])
    with pytest.warns(UserWarning, match="Left out 1 images"):
        assert len(ch.load_image_folder(tmp_path)) == 3
    with pytest.raises(FileNotFoundError, match=r"LABEL/image\.jpg"):
        ch.load_image_folder(tmp_path / "train/cat")


@pytest.mark.parametrize(
    ("train", "test"),
    [("training_set", "test_set"), ("seg_train/seg_train", "seg_test/seg_test"), ("TrainData", "test2017")],
)
def test_split_folders_go_by_many_names(tmp_path, train, test):
    write(tmp_path, [f"{train}/cat/1.png", f"{train}/dog/1.png", f"{test}/dog/1.png"])
    data = ch.load_image_folder(tmp_path)
    assert sorted(zip(data.splits, data.labels, strict=True)) == [
        ("test", "dog"),
        ("train", "cat"),
        ("train", "dog"),
    ]


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        ("photo/cat photo/dog sketch/cat sketch/dog", r"levels=\('attribute', 'label'\) if it is 'cat'"),
        ("train/photo/cat train/photo/dog train/art/cat", r"levels=\('split', 'attribute', 'label'\)"),
        ("PetImages/cat PetImages/dog", "either folder"),
        ("train/cat train/dog test/images", "'images'.*training folder alone"),
        ("train/cat train/dog unlabelled", "'unlabelled' is not"),
    ],
)
def test_folders_that_could_be_misread_are_refused(tmp_path, folders, cause):
    write(tmp_path, [f"{folder}/1.png" for folder in folders.split()])
    with pytest.raises(ValueError, match=cause):
        ch.load_image_folder(tmp_path)


def test_a_class_may_be_called_train_and_have_subfolders(tmp_path):
    write(tmp_path, ["bus/images/1.png", "train/images/1.png"])
    assert ch.load_image_folder(tmp_path).labels.tolist() == ["bus", "train"]


def test_ids_without_an_ending_find_their_images(tmp_path):
    files = ["part1/0.jpg", "part1/1.PNG", "part2/002.jpg", "3.5.jpg", "masks/3.5.png"]
    write(tmp_path, dict.fromkeys(files, "") | {"t.csv": "scan,ill\n0,0\n1,1\n002,0\n3.5,1\n"})
    data = ch.load_image_table(tmp_path / "t.csv", "ill")
    assert data.inputs.tolist() == [str(tmp_path / name) for name in files[:4]]
    write(tmp_path, ["part2/0.jpg"])
    with pytest.raises(ValueError, match=r"could be .*part1.* or .*part2"):
        ch.load_image_table(tmp_path / "t.csv", "ill")


@pytest.mark.parametrize(
    ("table", "images"),
    [
        ("waterbirds/metadata_waterbirds.csv", "waterbirds/waterbird_complete95_forest2water2"),
        ("celeba/metadata_celeba.csv", "celeba/img_align_celeba"),
        ("chexpert/subpop_bench_meta/metadata_no_finding.csv", "."),
    ],
)
def test_subpopbenchs_own_layouts_and_split_codes(tmp_path, table, images):
    rows = "".join(f"{code},{code}.jpg,{code},{code % 2},0\n" for code in range(4))
    write(tmp_path, {table: "id,filename,split,y,a\n" + rows})
    write(tmp_path / images, [f"{code}.jpg" for code in range(4)])
    for test, last in [(None, 2), (3, 3)]:
        data = ch.load_subpopbench(tmp_path / table.split("/")[0], test=test)
        assert data.inputs.tolist() == [str(tmp_path / images / f"{code}.jpg") for code in (0, 1, last)]
        assert data.splits.tolist() == ["train", "validation", "test"]


def test_numbered_class_folders_are_not_splits(tmp_path):
    write(tmp_path, ["0/a.png", "1/b.png"])
    assert ch.load_image_folder(tmp_path).labels.tolist() == ["0", "1"]


def test_cocos_rule(tmp_path):
    kinds = {"cat": "animal", "dog": "animal", "oven": "appliance", "kite": "sports", "pizza": "food"}
    scenes = ["cat oven", "dog dog kite pizza", "cat dog oven", "cat oven kite", "dog pizza", "oven"]
    instances = {
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in range(len(scenes))],
        "annotations": [
            {"image_id": i, "category_id": list(kinds).index(name)}
            for i, s in enumerate(scenes)
            for name in s.split()
        ],
        "categories": [{"id": i, "name": name, "supercategory": kinds[name]} for i, name in enumerate(kinds)],
    }
    write(tmp_path, {"whole": json.dumps(instances), "cut": json.dumps(instances)[:-9]})
    pets = read_coco_pets(tmp_path / "whole")
    assert pets.to_numpy().tolist() == [["0.jpg", "cat", "indoor"], ["1.jpg", "dog", "outdoor"]]
    with pytest.raises(ValueError, match="cut short"):
        read_coco_pets(tmp_path / "cut")


def test_cocos_grid_keeps_the_tasks_that_its_pools_can_fill(tmp_path):
    kinds = [("cat", "animal"), ("dog", "animal"), ("oven", "appliance"), ("kite", "sports")]
    pools = np.array([[2707, 331], [1500, 1586]])
    groups = np.repeat(np.arange(4), pools.ravel()).tolist()
    instances = {
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in range(len(groups))],
        "annotations": [
            {"image_id": i, "category_id": c} for i, g in enumerate(groups) for c in (g // 2, 2 + g % 2)
        ],
        "categories": [
            {"id": i, "name": name, "supercategory": kind} for i, (name, kind) in enumerate(kinds)
        ],
    }
    write(tmp_path, {"annotations/instances_train2017.json": json.dumps(instances)})
    with pytest.warns(UserWarning, match="skipped"):
        tasks = ch.coco_tasks(tmp_path, features=np.ones((len(groups), 1)))
    assert len(tasks) + len(tasks.skipped) == 6 * 55
    for task in [*tasks, *tasks.skipped]:
        assert (task in tasks) == (task.counts + task.size // 8 <= pools).all()


def test_the_real_coco_sample(data_root):
    data = ch.load_coco(data_root)
    groups = {
        int(Path(path).stem): group
        for path, *group in zip(data.inputs, data.labels, data.attributes, strict=True)
    }
    assert groups[174231] == ["cat", "indoor"], "a cat, a chair and a laptop"
    assert groups[442450] == ["dog", "outdoor"], "a dog and a frisbee"
    assert 22892 not in groups, "a cat and a dog"
    assert len(data) == 12 and set(data.splits) == {"train", "validation"}
