import io

import matplotlib.pyplot as plt
import numpy as np
import pytest

import chameleon as ch
from chameleon.plots.reports import plot_groups
from chameleon.plots.style import styled

NAMES = np.array(["$10k_$20k", "$x^$", "$5 to $9"])
ROWS = np.arange(60) % 3


def bars():
    with styled():
        figure, panels = plt.subplots(2, sharex=True)
        panels[0].bar(NAMES, 1)
    return figure


def groups():
    return plot_groups(ch.probability_report(NAMES[ROWS], np.eye(3)[ROWS], NAMES).assign(model=NAMES[0]))


def gallery():
    return ch.gallery(ch.Dataset(np.zeros((60, 4, 4, 3), np.uint8), NAMES[ROWS], name=NAMES[1]), examples=1)


@pytest.mark.parametrize("draw", [bars, groups, gallery])
def test_dollar_signs_are_drawn_as_written(draw):
    figure, svg = draw(), io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    plt.close(figure)
    assert all(f">{name}" in svg.getvalue() for name in NAMES)
