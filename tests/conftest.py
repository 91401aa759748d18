"""Settings shared by all tests."""

import os

from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"

# The same examples on every run, and no deadline: a busy machine must not fail a test.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fuzz-cases", type=int, default=240, help="how many seeds the fuzzer tries")
    parser.addoption("--fuzz-from", type=int, default=0, help="the fuzzer's first seed")


def pytest_generate_tests(metafunc):
    if "fuzz_seed" in metafunc.fixturenames:
        first, count = map(metafunc.config.getoption, ["--fuzz-from", "--fuzz-cases"])
        metafunc.parametrize("fuzz_seed", range(first, first + count))
