"""Stored results, the pages that show them, and the cache of trials."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chameleon as ch
from chameleon.experiments import trials as trials_module
from chameleon.experiments.hidden import disk_methods, frozen_methods
from chameleon.experiments.image_sets import SETS
from chameleon.experiments.profiles import Profile, start
from chameleon.experiments.results import Results, Section
from chameleon.experiments.results_page import anchor, page_texts
from chameleon.experiments.trials import leads, summary, trials

ROOT = Path(__file__).parents[1]
STORED = ROOT / "papers_figures/results"


@pytest.fixture
def profile(tmp_path):
    settings = {"results": "results", "page": "results.md", "cache": "cache", "seeds": "0"}
    return Profile("small", tmp_path, settings | {"every_nth_image": "50"})


def test_the_manual_shows_what_is_stored(monkeypatch):
    """If this fails, run papers_figures/results.ipynb."""
    monkeypatch.chdir(ROOT)
    stale = [path.name for path, text in page_texts(start("cpu")).items() if path.read_text("utf-8") != text]
    assert stale == []


def figures_in(text):
    return np.array(re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", text), float)


def test_each_figure_in_the_readme_stands_in_the_section_that_it_links_to():
    """The README gives accuracies to one decimal, and some sections give errors."""
    rows = re.findall(
        r"^\|.*?\]\((docs/results/.+?)#(.+?)\)(.*)", (ROOT / "README.md").read_text("utf-8"), re.M
    )
    assert len(rows) > 5
    for page, fragment, cells in rows:
        sections = (ROOT / page).read_text("utf-8").split("\n## ")
        (section,) = (text for text in sections if anchor(text.partition("\n")[0]) == fragment)
        stored = np.r_[figures_in(section), 100 - figures_in(section)]
        _, here, beside, caveat, _ = cells.split("|")
        assert caveat.strip()
        for figure in re.findall(r"\d+\.\d\b", here + beside):
            assert np.abs(stored - float(figure)).min() < 0.051, (fragment, figure)


def test_every_stored_result_has_its_notebook():
    sections = Section.load_all(STORED)
    assert all((ROOT / "papers_figures" / f"{section.notebook}.ipynb").exists() for section in sections)
    files = [path.name for path in STORED.iterdir() if path.suffix in (".csv", ".png")]
    assert sorted(files) == sorted(name for section in sections for name in section.captions)


def test_a_rerun_replaces_the_whole_section(profile):
    first = Results(profile, "beyond/coins", "Coins")
    first.table(pd.DataFrame({"heads": [12.0]}), "old", "An old table.")
    first.claim("Coins are fair", {"a coin": "no"})
    second = Results(profile, "beyond/coins", "Coins")
    second.table(pd.DataFrame({"heads": [49.126], "heads sd": [1.5]}, ["a coin"]), "new", "A new table.")
    text = "".join(page_texts(profile).values())
    assert "| a coin | 49.13 ± 1.5 |" in text
    assert "old" not in text and "fair" not in text


def test_notebooks_that_test_one_claim_share_its_row(profile):
    Results(profile, "disk_paper/table_2", "Table 2: birds").claim("It works", {"birds": "no"})
    Results(profile, "disk_paper/table_1", "Table 1").claim("It works", {"toy": "yes", "faces": "unclear"})
    page = "results/disk_paper.md"
    row = f"| DISK | It works | [toy]({page}#table-1) | [faces]({page}#table-1) | [birds]({page}#table-2-birds) |"
    assert row in page_texts(profile)[profile.folder("page")]
    with pytest.raises(ValueError, match="verdict"):
        Results(profile, "disk_paper/table_1", "Table 1").claim("It works", {"toy": "mostly"})


def test_a_lead_holds_only_on_every_seed():
    ours = {"ahead": [0.7, 0.8], "mixed": [0.9, 0.59], "behind": [0.5, 0.6 + 1e-12], "absent": [None, None]}
    rows = [(data, seed, "ours", value) for data, values in ours.items() for seed, value in enumerate(values)]
    rows += [(data, seed, "theirs", 0.6) for data, seed, _, _ in rows]
    records = pd.DataFrame(rows, columns=["data", "seed", "method", "worst"])
    assert leads(records, "ours", "theirs", "worst")["held"].tolist() == ["yes", "unclear", "no", "no"]
    assert leads(records, "ours", 60, "worst", slack=2)["held"].tolist() == ["yes", "yes", "unclear", "no"]


def test_a_method_that_found_no_groups_is_marked_and_gets_no_credit():
    rows = [("birds", 0, "ours", 0.9, True), ("faces", 0, "ours", 0.9, False)]
    rows += [(data, 0, "ERM", 0.5, None) for data in ("birds", "faces")]
    records = pd.DataFrame(rows, columns=["data", "seed", "method", "worst", "found"])
    assert leads(records, "ours", "ERM", "worst")["held"].tolist() == ["yes", "unclear"]
    notes = summary(records, ["birds", "faces"], ["ERM", "ours"], ["worst"])["note"]
    assert notes.tolist() == ["", "", "", "no groups found"]


@dataclass(frozen=True)
class Counted:
    """A method that leaves a mark in the file `log` whenever it runs."""

    log: Path
    setting: int = 0

    def run(self, data, seed):
        with self.log.open("a") as file:
            file.write("x")
        return {"rows": len(data)}


def test_a_trial_runs_again_only_if_its_method_or_data_has_changed(profile, tmp_path, monkeypatch):
    methods = {"mine": Counted(tmp_path / "log")}
    monkeypatch.setattr(trials_module, "frozen_methods", lambda: methods)

    def runs_after(profile):
        trials(profile, ["Toy"], ["mine"])
        return len((tmp_path / "log").read_text())

    assert [runs_after(profile), runs_after(profile)] == [1, 1]
    methods["mine"] = Counted(tmp_path / "log", setting=1)
    assert runs_after(profile) == 2
    assert runs_after(replace(profile, values=profile.values | {"every_nth_image": "40"})) == 3


def test_methods_without_attributes_never_read_those_of_training_or_validation_rows():
    data = SETS["Toy"](0).take(slice(None, None, 20))
    noise = np.random.default_rng(0).integers(2, size=len(data))
    scrambled = replace(data, attributes=np.where(data.splits == "test", data.attributes, noise))
    for name in ("DISKS with y_val", "Refined DISKM without y_val", "Chameleon with y_val"):
        method = frozen_methods()[name]
        assert method.run(data, 0)["over rows"] == method.run(scrambled, 0)["over rows"]
    with_them = frozen_methods()["GroupDRO"]
    assert with_them.run(data, 0)["over rows"] != with_them.run(scrambled, 0)["over rows"]


def striped(data):
    """The toy as images, whose upper and lower halves are as bright as its two features are large."""
    levels = (data.inputs - data.inputs.min(axis=0)) / np.ptp(data.inputs, axis=0)
    pixels = np.broadcast_to((255 * levels).astype(np.uint8).repeat(4, axis=1)[:, :, None], (len(data), 8, 8))
    return replace(data, inputs=pixels.copy())


@pytest.mark.parametrize("network", [False, True])
@pytest.mark.parametrize("labels", ["with y_val", "without y_val"])
def test_the_tables_score_what_the_public_calls_give(network, labels):
    data = SETS["Toy"](0).take(slice(None, None, 8))
    data, recipe = (striped(data), ch.ConvNet(steps=30, batch_size=32)) if network else (data, "converged")
    train, held, test = map(data.split, ("train", "validation", "test"))
    record = disk_methods(recipe)[f"DISKS {labels}, no selection"].run(data, 0)

    model = ch.RobustClassifier("undersample", recipe=recipe, infer=ch.DISK(refine=False), random_state=0)
    model.fit(
        train.inputs, train.labels, X_val=held.inputs, y_val=held.labels if "out" not in labels else None
    )
    inferred, true = model.attributes_ != train.labels, train.attributes != train.labels
    assert record["precision"] == pytest.approx(true[inferred].mean())
    assert record["recall"] == pytest.approx(inferred[true].mean())
    assert record["head on training"] == pytest.approx(1 - inferred.mean())
    selected = disk_methods(recipe)[f"DISKS {labels}"].run(data, 0)
    assert selected["over rows"] == pytest.approx(model.score(test.inputs, test.labels))
