"""Settings shared by all tests."""

import os

from hypothesis import settings

os.environ["MPLBACKEND"] = "agg"

# The same examples on every run, and no deadline: a busy machine must not fail a test.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
