"""`build_meta_dataset` against a plain PyTorch loop, on the same cores: python -m benchmarks.metadataset

Both sides draw the tasks, train the paper's five algorithms under its recipe and score them, with one process
for each core. Only ours also measures descriptors. Both are warmed up first, so neither pays for starting workers.
"""

import argparse

import joblib
import numpy as np
import pandas as pd
import torch

import chameleon as ch
from benchmarks.plain import plain_fit
from benchmarks.timing import timed
from chameleon.metrics.groups import worst_group_error
from chameleon.tasks.task import Task


def plain_task(task: Task) -> tuple[float, list[float]]:
    """Seconds on one core, and the worst-group error of each algorithm."""

    def errors() -> list[float]:
        train, test, _ = task.load()
        models = [plain_fit(train, algorithm, task.training_seed) for algorithm in ch.PAPER_ALGORITHMS]
        return [worst_group_error((m(torch.tensor(test.X))[:, 0] > 0).long().numpy(), test) for m in models]

    return timed(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=24, help="tasks of each size for the plain loop")
    parser.add_argument("--seed", type=int, default=0)
    args, cores = parser.parse_args(), joblib.cpu_count()
    grid, rng = ch.synthetic_tasks(seed=args.seed), np.random.default_rng(args.seed)

    def ours(tasks: list[Task]) -> pd.DataFrame:
        return ch.build_meta_dataset(tasks, workers=cores, device="cpu", progress=False)

    def plain(tasks: list[Task]) -> list[tuple[float, list[float]]]:
        return joblib.Parallel(cores, batch_size=1)(joblib.delayed(plain_task)(task) for task in tasks)

    ours(grid[::200])
    plain(grid[: 2 * cores])
    rows = []
    for size in sorted({task.size for task in grid}):
        # The same random shifts and availabilities in each dimension. Ours gets ten times as many, to fill its batches.
        by_dimension = [
            [t for t in grid if (t.size, t.source.n_features) == (size, d)] for d in (4, 20, 100, 200)
        ]
        sample = [tasks[i] for i in rng.permutation(len(by_dimension[0])) for tasks in by_dimension][
            : 10 * args.tasks
        ]
        seconds, errors = zip(*plain(sample[: args.tasks]), strict=True)
        our_seconds, meta = timed(lambda: ours(sample))  # noqa: B023
        gap = np.abs(meta["worst_group_error"].to_numpy()[: np.size(errors)] - np.ravel(errors)).max()
        rows.append((size, 1e3 * np.mean(seconds) / cores, 1e3 * our_seconds / len(sample), gap))
    table = pd.DataFrame(
        rows, columns=["rows", "plain ms/task", "ours ms/task", "largest error gap"]
    ).set_index("rows")
    table.loc["whole grid"] = [*table.iloc[:, :2].mean(), table.iloc[:, 2].max()]
    print(f"{cores} cores\n{table.assign(ratio=table.iloc[:, 0] / table.iloc[:, 1]).round(3).to_string()}")


if __name__ == "__main__":
    main()
