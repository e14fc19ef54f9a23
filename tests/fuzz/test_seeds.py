from pathlib import Path

import pytest

from tests.fuzz.readers import check

SEEDS = sorted(Path(__file__).with_name("seeds").iterdir())


@pytest.mark.parametrize("seed", SEEDS, ids=lambda path: path.stem)
def test_the_readers_agree_on_each_seed(seed):
    check(seed.read_bytes())
