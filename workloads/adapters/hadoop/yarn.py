"""A ResourceManager on the master's host, and a NodeManager on each worker."""

import os
import re
import shlex
import socket
import sys
from collections.abc import Sequence

from workloads.adapters.daemon import Daemon, wait_until
from workloads.adapters.engine import Site
from workloads.adapters.hadoop.install import Installation
from workloads.adapters.hadoop.settings import write_settings
from workloads.adapters.java import QUICK_START

_RESOURCE_MANAGER = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
_NODE_MANAGER = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
_REGISTERED = "Registered with ResourceManager"
# An application is in this state from the end of its job until its master has exited.
_LINGERS = re.compile(r"(application_\w+) State change from \w+ to FINISHING")
_IS_GONE = re.compile(r"(application_\w+) State change from FINISHING")
_NEW_GROUP = "import os, sys; os.setpgid(0, 0); os.execvp(sys.argv[1], sys.argv[1:])"


class Yarn:
    """Running once it is made."""

    def __init__(self, site: Site, installation: Installation) -> None:
        self._site, self._folder = site, site.scratch
        # YARN hands its containers' options to a shell, so they need a path without spaces.
        home = self._folder / "hadoop"
        home.symlink_to(installation.home)
        (self._folder / "jdk").symlink_to(installation.java_home)
        self._installation = Installation(home, installation.java_home)
        self._environment = {
            "PATH": f"{self._folder}/bin:{os.environ['PATH']}",
            "JAVA_HOME": str(self._folder / "jdk"),
            "HADOOP_HOME": str(home),
            "LANG": "C.UTF-8",
        }
        self._write_setsid()
        for host in *site.workers, site.master:
            # A JVM tells others to reach it at whatever the machine's name stands for.
            own_name = f"{host} {host} {socket.gethostname()}\n"
            (self._folder / host / "tmp").mkdir(parents=True)
            (self._folder / host / "hosts").write_text(own_name + site.hosts_file.read_text())
        container_options = self._options("$NM_HOST", "$CLASSPATH")
        write_settings(self._folder, site.master, container_options, self._environment["PATH"])

        nodes = [self.java(host, f"NodeManager-{host}", [_NODE_MANAGER]) for host in site.workers]
        self._manager = self.java(site.master, "ResourceManager", [_RESOURCE_MANAGER])
        self.daemons = [self._manager, *nodes]
        wait_until(
            lambda: all(_REGISTERED in node.said() for node in nodes), self.daemons, "YARN to start"
        )

    def outwait_masters(self) -> None:
        """A job's master outlives it by 5 s, and then deletes `_temporary` in its output folder."""

        def are_gone() -> bool:
            log = self._manager.said()
            return set(_LINGERS.findall(log)) <= set(_IS_GONE.findall(log))

        wait_until(are_gone, self.daemons, "the masters of earlier jobs to exit")

    def java(self, host: str, name: str, arguments: Sequence[str]) -> Daemon:
        options = self._options(host, str(self._folder / "conf"))
        options += [f"-Djava.io.tmpdir={self._folder / host / 'tmp'}"]
        options += ["--add-opens=java.base/java.lang=ALL-UNNAMED"]
        command = [self._installation.java, *options, *arguments]
        return Daemon(self._site, host, name, command, self._environment)

    def _options(self, host: str, more_class_path: str) -> list[str]:
        return [
            *QUICK_START,
            # Touching fresh memory costs more than collecting a small heap often.
            "-Xmn16m",
            f"-XX:SharedArchiveFile={self._installation.archive}",
            # The archive is used only if the path begins as it did when that was made.
            "-cp",
            f"{self._installation.class_path}:{more_class_path}",
            f"-Djdk.net.hosts.file={self._folder}/{host}/hosts",
            f"-Dnode={host}",
            "-Djava.net.preferIPv4Stack=true",
            "-Duser.timezone=UTC",
        ]

    def _write_setsid(self) -> None:
        """YARN wants a process group for each container, and gets it by starting a session.

        Linux gives each session an equal share of the CPU, whatever its priority, so containers
        would starve the switch.
        """
        script = self._folder / "bin" / "setsid"
        script.parent.mkdir()
        python = shlex.join([sys.executable, "-IS", "-c", _NEW_GROUP])
        script.write_text(f'#!/bin/sh\nexec {python} "$@"\n')
        script.chmod(0o755)
