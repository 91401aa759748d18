"""scikit-learn's own tree tests, run on our estimators."""

import os
import subprocess
import sys
from pathlib import Path

MODULES = ["test_tree", "test_export", "test_monotonic_tree", "test_split"]

# docs/differences.md gives the reason for each.
EXPECTED_FAILURES = [
    "test_almost_constant_feature",
    "test_big_input",
    "test_export_text",
    "test_export_text_feature_class_names_array_support",
]


def test_scikit_learns_tree_tests_pass(tmp_path):
    # Another process, since the plugin rebinds scikit-learn's classes, and another directory,
    # since this project's pytest settings are not scikit-learn's.
    search_path = [
        str(Path(__file__).parents[1] / "support"),
        *filter(None, [os.environ.get("PYTHONPATH")]),
    ]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(search_path),
        "SWAP_MODULE": "fasttree",
        "SWAP_XFAIL": ",".join(EXPECTED_FAILURES),
    }
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap_plugin", "-p", "no:cacheprovider"]
    command += ["--pyargs", *(f"sklearn.tree.tests.{name}" for name in MODULES)]
    run = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "380 passed, 413 deselected, 6 xfailed" in run.stdout
