"""A trial that could not be watched to its end must not pass for valid."""

import signal
import threading
from unittest.mock import Mock

from testbed.emulator.supervisor import Supervisor


def test_any_error_in_a_fault_gives_the_trial_up(monkeypatch):
    monkeypatch.setattr(signal, "signal", Mock())
    parts = Mock(workers=[])
    parts.config.topology.links, parts.controller.process = [], None
    given_up = threading.Event()
    saboteur = Mock(due_s=0, take_step=Mock(side_effect=KeyError("h9")), struck=lambda _: [])
    saboteur.on_driver = lambda action: action(Mock(give_up=lambda _: given_up.set())) or True
    watcher = Supervisor(parts, saboteur)
    with watcher.watching():
        assert given_up.wait(30)
    assert "KeyError('h9')" in watcher.problems[-1]
