"""Web graphs for PageRank: seeded ones, and users' lists of links."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import numpy as np

from controller.model.errors import InputError
from workloads.jobs.inputs import pieces_of, read_input, refuse_size_with_file
from workloads.jobs.records import Fields, partition, task_rng
from workloads.jobs.sizing import shuffle_bytes, within_memory
from workloads.setting import Setting

LINKS_PER_PAGE = 16


@dataclass(frozen=True)
class Graph(ABC):
    """Page p belongs to part p % parts."""

    pages: int
    parts: int
    grouped: bool
    """Whether each part holds the links that leave its own pages, or just any."""

    @abstractmethod
    def links(self, part: int) -> Fields:
        """Rows of (from, to)."""

    def all_links(self) -> Fields:
        return np.concatenate([self.links(part) for part in range(self.parts)])


@dataclass(frozen=True)
class SeededGraph(Graph):
    seed: int

    @classmethod
    def of_size(cls, seed: int, links: float, parts: int, grouped: bool) -> "SeededGraph":
        return cls(parts * max(1, round(links / LINKS_PER_PAGE / parts)), parts, grouped, seed)

    def links(self, part: int) -> Fields:
        rng, own_pages = task_rng(self.seed, part), self.pages // self.parts
        count = own_pages * LINKS_PER_PAGE
        owners = part if self.grouped else rng.integers(self.parts, size=count)
        # The last tenth of the pages link to nothing.
        sources = rng.integers(own_pages - own_pages // 10, size=count) * self.parts + owners
        # Squaring gives the links into a page a power-law tail, as on the web.
        targets = rng.random(count) ** 2 * self.pages
        return np.column_stack([sources, targets]).astype(np.uint64)


@dataclass(frozen=True)
class ListedGraph(Graph):
    pieces: tuple[bytes, ...]

    def links(self, part: int) -> Fields:
        return np.frombuffer(zlib.decompress(self.pieces[part]), np.uint64).reshape(-1, 2)


def read_graph(path: Path, parts: int, grouped: bool) -> ListedGraph:
    """Each line names a page and one that it links to."""
    numbers: dict[str, int] = {}
    ends: list[int] = []
    first_line, names = 0, list[str]()
    for line, names in _links_in(path):
        first_line = first_line or line
        ends += [numbers.setdefault(name, len(numbers)) for name in names]
    if not ends:
        raise InputError(f"{path}: has no links")
    # Read as a link, a heading would add two pages and shift the number of every other.
    starts_with_words = not any(map(str.isdecimal, islice(numbers, 2)))
    if starts_with_words and all(map(str.isdecimal, names)) and min(ends[2:], default=0) > 1:
        raise InputError(f"{path}, line {first_line}: looks like a heading; start it with #")
    links = np.array(ends, np.uint64).reshape(-1, 2)
    pieces = by_first_page(links, parts) if grouped else np.array_split(links, parts)
    return ListedGraph(len(numbers), parts, grouped, pieces_of(pieces))


def _links_in(path: Path) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(read_input(path).split("\n"), start=1):
        # A page's name may hold a #, as an address does.
        names = list(takewhile(lambda name: not name.startswith("#"), text.split()))
        if not names:
            continue
        if len(names) != 2 or names[0].endswith((",", ";")):
            raise InputError(
                f"{path}, line {line}: write a link as two page names, FROM TO, "
                "with only spaces or tabs between"
            )
        yield line, names


def by_first_page(rows: Fields, parts: int) -> list[Fields]:
    """Deal rows out to the parts that own the page in their first field."""
    return partition(rows, rows[:, 0] % np.uint64(parts), parts)


def choose_graph(
    setting: Setting,
    size_mb: float | None,
    file: Path | None,
    parts: int,
    bytes_per_link: int,
    grouped: bool,
) -> Graph:
    if not file:
        links = shuffle_bytes(setting, size_mb) / bytes_per_link
        return SeededGraph.of_size(setting.seed, links, parts, grouped)
    refuse_size_with_file(setting, size_mb)
    graph = read_graph(file, parts, grouped)
    within_memory(len(graph.all_links()) * bytes_per_link)
    return graph
