import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import chameleon as ch
from chameleon import storage
from chameleon.algorithms.paper import GroupDRO
from chameleon.descriptors.registry import DESCRIPTORS
from chameleon.metadataset.jobs import Job
from chameleon.training.linear import Linear
from chameleon.training.paper import Paper

TASKS = ch.synthetic_tasks([100, 300], [2, 8], [5], [ch.Shift(), ch.Shift(0.9), ch.Shift(label=0.2)])


def build(tasks=TASKS, algorithms=ch.PAPER_ALGORITHMS, recipe=Paper(steps=100), **options):  # noqa: B008
    return ch.build_meta_dataset(tasks, algorithms, recipe, **{"progress": False, "workers": 1} | options)


@pytest.fixture
def trained(monkeypatch):
    """The (task, algorithm) pairs that builds in this process have trained."""
    pairs, run = [], Job.run

    def counting(job):
        pairs.extend((task.id, algorithm.name) for task in job.tasks for algorithm in job.algorithms)
        return run(job)

    monkeypatch.setattr(Job, "run", counting)
    return pairs


def test_a_row_holds_the_error_of_that_algorithm_on_that_task():
    meta, task = build(recipe="converged").set_index(["task_id", "algorithm"]), TASKS[4]
    train, test, validation = task.load()
    model = ch.RobustClassifier("undersample", random_state=task.training_seed).fit(train.X, train.y, train.a)
    row = meta.loc[task.id, "undersample"]
    assert len(meta) == 5 * len(TASKS)
    assert row[["spurious", "size", "availability", "dimension"]].tolist() == [0.9, 300, 5, 4]
    for column, rows in (("worst_group_error", test), ("validation_error", validation)):
        wrong = pd.Series(model.predict(rows.X) != rows.y)
        assert row[column] == pytest.approx(wrong.groupby([rows.y, rows.a]).mean().max())


def test_workers_and_order_change_nothing_and_local_classes_reach_workers():
    @dataclass(frozen=True)
    class Local(ch.Algorithm):
        def objective(self, rows, rng):
            return ch.Objective(rng.random(len(rows)))

    algorithms, state = ["undersample", Local("local")], np.random.get_state()[1].copy()  # noqa: NPY002
    one, two = build(TASKS, algorithms), build(TASKS[::-1], algorithms[::-1], workers=2)
    pd.testing.assert_frame_equal(one, two[::-1].reset_index(drop=True), atol=1e-4)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_a_rerun_trains_only_what_is_missing_or_changed(tmp_path, trained):
    build(TASKS[:5], ["erm", "groupdro"], out=tmp_path)
    meta = build(TASKS, ["erm", "groupdro"], out=tmp_path)
    assert len(trained) == len(set(trained)) == 2 * len(TASKS)
    pd.testing.assert_frame_equal(meta, build(TASKS, ["erm", "groupdro"]), atol=1e-4)
    assert len(pd.read_parquet(tmp_path)) == len(ch.read_meta_dataset(tmp_path)) == len(meta)
    trained.clear()
    build(TASKS, ["erm", GroupDRO(step=0.5)], out=tmp_path)
    assert {name for _, name in trained} == {"groupdro"}
    trained.clear()
    build(TASKS, ["erm"], Paper(steps=101), out=tmp_path)
    assert len(trained) == len(TASKS)


def test_going_back_to_earlier_settings_makes_their_rows_the_latest(tmp_path, trained):
    first = build(TASKS, ["groupdro"], out=tmp_path)
    build(TASKS, [GroupDRO(step=0.5)], out=tmp_path)
    build(TASKS, ["groupdro"], out=tmp_path)
    assert len(trained) == 2 * len(TASKS)
    assert set(ch.read_meta_dataset(tmp_path)["key"]) == set(first["key"])


def test_a_build_adds_to_a_folder_of_format_1(tmp_path, trained):
    shutil.copytree(Path(__file__).parent / "stored/version-1/meta", tmp_path / "meta")
    before = ch.read_meta_dataset(tmp_path / "meta")
    meta = build(TASKS[:1], out=tmp_path / "meta")
    after = ch.read_meta_dataset(tmp_path / "meta").set_index("key")["worst_group_error"]
    assert len(trained) == len(meta)
    assert after[before["key"]].tolist() == before["worst_group_error"].tolist()


def test_editing_a_candidate_in_a_notebook_recomputes_it(tmp_path, trained):
    source = """
@dataclass(frozen=True)
class Mine(ch.Algorithm):
    def objective(self, rows, rng):
        return ch.Objective(rows.group_size ** POWER)
"""
    for power, runs in (("-1.0", 1), ("-1.0  # a comment\n", 1), ("-0.5", 2)):
        notebook = {"ch": ch, "dataclass": dataclass, "__name__": "__main__"}
        exec(compile(source.replace("POWER", power), "cell", "exec"), notebook)
        build(TASKS[:1], [notebook["Mine"]("mine")], out=tmp_path)
        assert len(trained) == runs


def test_a_new_descriptor_is_added_without_training_again(tmp_path, trained, monkeypatch):
    build(out=tmp_path)
    trained.clear()
    monkeypatch.setitem(DESCRIPTORS, "positives", lambda rows: rows.y.sum())
    meta = build(out=tmp_path)
    assert not trained and np.allclose(meta["positives"], meta["size"] * meta["label"])
    assert ch.read_meta_dataset(tmp_path)["positives"].notna().all()


def test_a_diverging_run_is_recorded_and_stops_no_other():
    @dataclass(frozen=True)
    class Fragile(ch.Algorithm):
        def fit(self, rows, recipe, seed, device):
            if len(rows) == 100:
                raise FloatingPointError("too few rows")
            return Linear(np.full((1, rows.X.shape[1]), np.nan if rows.X.shape[1] == 4 else 1), np.zeros(1))

    meta = build(algorithms=["erm", Fragile("fragile")])
    doomed = (meta["algorithm"] == "fragile") & ((meta["size"] == 100) | (meta["dimension"] == 4))
    assert ((meta["failure"] != "") == doomed).all() and (meta["worst_group_error"].isna() == doomed).all()
    assert ch.train_selector(meta, "best_fixed").pick(meta).eq("erm").all()


def test_a_full_disk_loses_no_finished_task(tmp_path, trained, monkeypatch):
    write = pq.write_table

    def nearly_full(table, path, **options):
        if list(tmp_path.glob("part-*")):
            path.write_bytes(b"PAR1")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(table, path, **options)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(pq, "write_table", nearly_full)
        build(out=tmp_path)
    kept = len(ch.read_meta_dataset(tmp_path))
    trained.clear()
    assert 0 < kept == len(build(out=tmp_path)) - len(trained)
    assert not list(tmp_path.glob(".*.tmp"))


SLOW = "ch.synthetic_tasks([1000], [50], [1, 5, 10])"


def start_build(folder):
    code = f"import chameleon as ch; ch.build_meta_dataset({SLOW}, out={str(folder)!r}, workers=1)"
    return subprocess.Popen([sys.executable, "-c", code], start_new_session=True)


def wait_for_a_part(folder, process):
    while not list(folder.glob("part-*")):
        assert process.poll() is None
        time.sleep(0.01)


def test_a_killed_build_keeps_its_finished_tasks(tmp_path, trained):
    process = start_build(tmp_path)
    wait_for_a_part(tmp_path, process)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    kept = len(ch.read_meta_dataset(tmp_path))
    meta = build(eval(SLOW), recipe="paper", out=tmp_path)
    assert 0 < kept < len(meta) == kept + len(trained)


def test_two_builds_into_one_folder_double_nothing(tmp_path):
    assert [process.wait() for process in [start_build(tmp_path) for _ in range(2)]] == [0, 0]
    stored = pd.read_parquet(tmp_path)
    assert len(stored) == stored["key"].nunique() == 5 * len(eval(SLOW))


def test_a_damaged_or_newer_file_is_refused_by_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        build(TASKS[:1], out=tmp_path)
    (part,) = tmp_path.glob("part-*")
    with pytest.raises(ValueError, match=f"{part.name} has format version 99"):
        build(out=tmp_path)
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{part.name} is cut short"):
        ch.read_meta_dataset(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithms": ["group_dro"]}, "Did you mean 'groupdro'.*Valid names: erm"),
        ({"algorithms": ["erm", "erm"]}, "name of its own"),
        ({"recipe": "papers"}, "Valid names: paper, converged"),
        ({"descriptors": ["sise"]}, "Did you mean 'size'"),
        ({"tasks": []}, "tasks is empty"),
        ({"workers": 0}, "workers must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        build(**options)
