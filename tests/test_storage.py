"""Stored files, stored labels and the progress bar."""

import datetime
import json
import stat
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from chameleon import progress, storage
from chameleon.values import values_from_json, values_to_json


def test_older_versions_open_and_newer_ones_are_refused(tmp_path, monkeypatch):
    for version in (1, 3):
        with monkeypatch.context() as patch:
            patch.setattr(storage, "FORMAT_VERSION", version)
            storage.write_arrays(tmp_path / str(version), {"w": np.eye(2)}, "model", {})
    assert storage.read_arrays(tmp_path / "1", "model")[1]["version"] == 1
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        storage.read_arrays(tmp_path / "3", "model")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_file_in_the_home_folder_keeps_its_mode(tmp_path, monkeypatch, mode):
    monkeypatch.setenv("HOME", str(tmp_path))
    storage.write_arrays("~/m", {"w": np.zeros(1)}, "model", {})
    (tmp_path / "m").chmod(mode)
    storage.write_arrays("~/m", {"w": np.ones(1)}, "model", {})
    assert stat.S_IMODE((tmp_path / "m").stat().st_mode) == mode
    assert storage.read_arrays("~/m", "model")[0]["w"] == 1


DAYS = pd.date_range("2024-03-30", periods=3)


@pytest.mark.parametrize(
    "labels",
    [
        pd.qcut(np.arange(9.0) / 7, 3).categories,
        pd.cut([1, 5], [-np.inf, 2, np.inf], right=False).categories,
        pd.qcut(DAYS, 2).categories,
        DAYS,
        DAYS.date,
        DAYS.tz_localize("Europe/Paris"),
        DAYS.tz_localize("UTC"),
        DAYS.to_period("W"),
        [Decimal("1.10"), Decimal("2")],
        [b"cat", b"dog"],
        [("f", True, 1), ("m", datetime.date(2024, 1, 1), datetime.timedelta(days=2))],
    ],
)
def test_stored_labels_equal_the_originals(labels):
    values = pd.Series(labels).to_numpy()
    back = values_from_json(json.loads(json.dumps(values_to_json(values))))
    assert back.dtype == values.dtype and back.tolist() == values.tolist()


def test_labels_that_cannot_come_back_are_refused():
    with pytest.raises(ValueError, match="type Fraction cannot be saved"):
        values_to_json(np.array([Fraction(1, 3)]))


def test_only_the_outermost_long_job_draws_a_bar(capsys, monkeypatch):
    def inner():
        with progress.progress("inner", 5) as bar:
            bar.update(2)

    inner()
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    with progress.progress("outer", 1) as bar, ThreadPoolExecutor(1) as pool:
        pool.submit(inner).result()
        bar.update()
    drawn = capsys.readouterr().err
    assert drawn.count("\n") == 1 and "inner 2/5" in drawn and "outer: 100%" in drawn
