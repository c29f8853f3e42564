"""The benchmarks cover what they claim to. Nothing here is timed."""

import chameleon as ch
from benchmarks.inputs import Inputs
from benchmarks.public import DECLARATIONS, NEED_DATA, cases


def test_every_public_name_has_a_case(tmp_path):
    assert set(dir(ch)) - {*cases(Inputs(200, 10, tmp_path)), *DECLARATIONS, *NEED_DATA} == set()
