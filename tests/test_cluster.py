import os
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chameleon as ch
from chameleon.shifts import paper_shifts
from chameleon.tasks.pools import Pool
from tests.samples import make_rows
from tests.test_metadataset import build

ROWS = make_rows(np.full((2, 2), 3000), 40)
TASKS = ch.resampled_tasks(ROWS.X, ROWS.y, ROWS.a, [200, 1000], paper_shifts())


@dataclass(frozen=True)
class KillsItsWorkerOnce(ch.Algorithm):
    marker: str = ""
    victim: int = TASKS[20].training_seed % 2**32

    def fit(self, rows, recipe, seed, device):
        if seed == self.victim and not Path(self.marker).exists():
            Path(self.marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(rows, recipe, seed, device)

    def objective(self, rows, rng):
        return ch.Objective(np.ones(len(rows)))


class CountedPool(Pool):
    """Leaves a line in the file `name` whenever a process receives it."""

    def __setstate__(self, state):
        vars(self).update(state)
        with Path(self.name).open("a") as log:
            log.write(f"{os.getpid()}\n")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def test_a_cluster_agrees_with_a_local_build_and_gets_each_pool_once(client, tmp_path):
    pool = CountedPool(TASKS[0].source.rows, str(tmp_path / "arrivals"))
    tasks = [type(task)(pool, task.counts, task.test_rows, task.seed, task.shift) for task in TASKS]
    pd.testing.assert_frame_equal(build(tasks, client=client, workers=None), build(tasks), atol=1e-4)
    arrivals = (tmp_path / "arrivals").read_text().split()
    assert [arrivals.count(str(pid)) for pid in client.run(os.getpid).values()] == [1, 1]


def test_a_cluster_outlives_a_killed_worker(client, tmp_path):
    algorithms = [KillsItsWorkerOnce("fatal", str(tmp_path / "killed"))]
    meta = build(TASKS[:40], algorithms, client=client, workers=None, out=tmp_path / "meta")
    assert (tmp_path / "killed").exists() and len(pd.read_parquet(tmp_path / "meta")) == 40
    pd.testing.assert_frame_equal(meta, build(TASKS[:40], algorithms), atol=1e-4)


def test_a_killed_local_worker_stops_the_build_and_a_rerun_finishes_it(tmp_path):
    algorithms = [KillsItsWorkerOnce("fatal", str(tmp_path / "killed"))]
    with pytest.raises(RuntimeError, match="terminated"):
        build(TASKS, algorithms, workers=2, out=tmp_path / "meta")
    assert 0 < len(ch.read_meta_dataset(tmp_path / "meta")) < len(TASKS)
    build(TASKS, algorithms, out=tmp_path / "meta")
    assert sorted(pd.read_parquet(tmp_path / "meta")["task_id"]) == sorted(task.id for task in TASKS)
