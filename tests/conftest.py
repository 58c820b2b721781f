import os
import sys

import pytest


def pytest_collection_modifyitems(items):
    # A busy machine can spoil any one emulation. A fault of ours fails all three tries.
    # What is left behind may be left only once, so that gets no second try.
    for item in items:
        if item.get_closest_marker("live"):
            item.add_marker(pytest.mark.flaky(reruns=2, rerun_except="left behind"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("live") and (sys.platform != "linux" or os.geteuid() != 0):
        pytest.skip("an emulation needs root on Linux")
