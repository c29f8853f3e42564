"""`build_meta_dataset` against a plain PyTorch loop, on the same cores: python -m benchmarks.metadataset

Both sides draw the tasks, train the paper's five algorithms under its recipe and score them, with one process
for each core. Only ours also measures descriptors. Both are warmed up first, so neither pays for starting workers.
CelebA's tasks are those of the paper's first pair, on ResNet18's 512 features.
"""

import argparse
from functools import partial

import joblib
import numpy as np
import pandas as pd
import torch

import chameleon as ch
from benchmarks.plain import plain_fit
from benchmarks.timing import timed
from chameleon.data.celeba import PAPER_PAIRS
from chameleon.experiments.grids import pooled_tasks
from chameleon.metrics.groups import worst_group_error
from chameleon.tasks.task import Task

MORE_FOR_OURS = 8  # times as many tasks, so that a build's fixed costs count as they do in a whole grid


def plain_task(task: Task) -> tuple[float, list[float]]:
    """Seconds on one core, and the worst-group error of each algorithm."""

    def errors() -> list[float]:
        train, test, _ = task.load()
        models = [plain_fit(train, algorithm, task.training_seed) for algorithm in ch.PAPER_ALGORITHMS]
        return [worst_group_error((m(torch.tensor(test.X))[:, 0] > 0).long().numpy(), test) for m in models]

    return timed(errors)


def ours(tasks: list[Task], cores: int) -> pd.DataFrame:
    return ch.build_meta_dataset(tasks, workers=cores, device="cpu", progress=False)


def plain(tasks: list[Task], cores: int) -> list[tuple[float, list[float]]]:
    return joblib.Parallel(cores, batch_size=1)(joblib.delayed(plain_task)(task) for task in tasks)


def in_turns(tasks: list[Task], rng: np.random.Generator) -> list[Task]:
    """Tasks in random order, with each number of features in turn."""
    widths = sorted({task.source.n_features for task in tasks})
    by_width = [[task for task in tasks if task.source.n_features == width] for width in widths]
    return [some[i] for i in rng.permutation(min(map(len, by_width))) for some in by_width]


def compare(grid: list[Task], count: int, cores: int, rng: np.random.Generator) -> pd.DataFrame:
    """Milliseconds for a task of each size, from `count` of them, and for the mean task of the grid."""
    sizes, results = pd.Series([task.size for task in grid]).value_counts().sort_index(), {}
    for size in sizes.index:
        sample = in_turns([task for task in grid if task.size == size], rng)[: MORE_FOR_OURS * count]
        seconds, errors = zip(*plain(sample[:count], cores), strict=True)
        our_seconds, meta = timed(partial(ours, sample, cores))
        gaps = meta["worst_group_error"].to_numpy()[: np.size(errors)] - np.ravel(errors)
        results[size] = {
            "plain ms": 1e3 * np.mean(seconds) / cores,
            "ours ms": 1e3 * our_seconds / len(sample),
            "largest error gap": np.abs(gaps).max(),
        }
    table = pd.DataFrame(results).T.rename_axis("rows")
    times = np.average(table[["plain ms", "ours ms"]], axis=0, weights=sizes)
    table.loc["whole grid"] = [*times, table["largest error gap"].max()]
    return table.assign(ratio=table["plain ms"] / table["ours ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", type=int, default=8, help="synthetic tasks of each size for the plain loop"
    )
    parser.add_argument("--cores", type=int, default=joblib.cpu_count())
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    grid, rng = ch.synthetic_tasks(seed=args.seed), np.random.default_rng(args.seed)
    ours(grid[::200], args.cores)
    plain(grid[: 2 * args.cores], args.cores)
    print(
        f"Synthetic, on {args.cores} cores\n{compare(grid, args.tasks, args.cores, rng).round(3).to_string()}"
    )
    try:
        grid = pooled_tasks(
            [ch.load_celeba(next(iter(PAPER_PAIRS)), features="resnet18.npy")], seed=args.seed
        )
    except FileNotFoundError:
        print("CelebA: not run, since CHAMELEON_DATA does not hold its features.")
        return
    print(f"CelebA\n{compare(grid, max(args.tasks // 4, 1), args.cores, rng).round(3).to_string()}")


if __name__ == "__main__":
    main()
