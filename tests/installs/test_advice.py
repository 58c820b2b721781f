"""What is missing is named in words that also help someone who has no scripts/ folder."""

import sys

import pytest

from controller.model.errors import RunError
from controller.openflow.ryu_manager import require_ryu
from testbed.cli.sweep_run import _pool


def test_without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "testbed.sweep.remote", None)
    with pytest.raises(RunError, match="-m pip install distributed"), _pool("nowhere", None, 0):
        pass


def test_without_ryu(monkeypatch):
    monkeypatch.setitem(sys.modules, "ryu", None)
    with pytest.raises(RunError, match="pip cannot build it; use a checkout"):
        require_ryu()
