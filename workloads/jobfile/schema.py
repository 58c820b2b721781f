"""What a job file may say. docs/workloads.md explains each field."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from controller.model.document import Document, Whole
from controller.model.events import MAX_WEIGHT, MIN_WEIGHT, EdgeKind, Name
from controller.model.units import MIB
from workloads.limits import MAX_BLOCK_BYTES, MAX_TASKS, MAX_TIME_S, MAX_WORKERS
from workloads.setting import Skew

Hosts = Annotated[list[Annotated[Whole, Field(ge=0, lt=MAX_WORKERS)]], Field(min_length=1)]
Time = Annotated[float, Field(ge=0, le=MAX_TIME_S)]
Deadline = Annotated[float, Field(gt=0, le=MAX_TIME_S)]
Weight = Annotated[float, Field(ge=MIN_WEIGHT, le=MAX_WEIGHT)]


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Size = Annotated[float, Field(ge=0, le=MAX_BLOCK_BYTES / MIB)]


class InputEntry(_Entry):
    parent: Name = Field(alias="from")
    size_mb: Size | None = None
    remote_mb: list[Size] | None = None
    shares: list[Size] | None = None
    kind: EdgeKind = "shuffle"
    skew: Skew = 0.0


class StageEntry(_Entry):
    name: Name
    tasks: Annotated[Whole, Field(ge=1, le=MAX_TASKS)] | None = None
    hosts: Hosts | None = None
    inputs: list[InputEntry] = []
    compute_s: Time = 0.0
    weight: Weight | None = None
    deadline_s: Deadline | None = None


class JobEntry(_Entry):
    name: Name
    stages: Annotated[list[StageEntry], Field(min_length=1)]
    arrival_s: Time = 0.0
    hosts: Hosts | None = None
    weight: Weight | None = None
    application: Name | None = None
    tenant: Name | None = None


class JobFile(_Entry):
    link_rate: str | None = None
    notes: list[str] = []
    jobs: Annotated[list[JobEntry], Field(min_length=1)]
    workers: Annotated[Whole, Field(ge=2, le=MAX_WORKERS)] | None = None
    slots: Annotated[Whole, Field(ge=1, le=MAX_TASKS)] | None = None


def validated(document: Document) -> JobFile:
    if not isinstance(document.data, dict):
        raise document.fault((), "a job file is a mapping with a list under `jobs`")
    return document.validated(JobFile)
