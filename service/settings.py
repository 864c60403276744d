"""Every setting: a flag of `breakdown serve`, and an environment variable `BREAKDOWN_<NAME>`."""

import re
from typing import Annotated, Any

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from breakdown.service.tables.limits import MIB, TableLimits
from breakdown.workers.settings import WorkerSettings


class Settings(BaseSettings, TableLimits, WorkerSettings):
    model_config = SettingsConfigDict(env_prefix="BREAKDOWN_", env_ignore_empty=True)

    host: str = Field(default="127.0.0.1", description="Any but a loopback address needs keys.")
    port: int = Field(default=8000, ge=0, le=65535, description="0 picks a free one.")
    root_path: str = Field(
        default="",
        pattern=r"^(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*/?$",
        description="The path under which a proxy serves us, such as /breakdown. Default: none.",
    )
    require_root_path: bool = Field(
        default=False, description="Answer only under `root_path`, so that it can be a secret."
    )
    api_keys: Annotated[list[str], NoDecode] = Field(
        default_factory=list,
        repr=False,
        description="Bearer tokens, separated by commas. Each sees only what it stored; those "
        "written NAME:SECRET share what belongs to the name.",
    )
    allow_unauthenticated: bool = Field(
        default=False, description="Listen beyond loopback without keys."
    )
    allowed_hosts: Annotated[list[str], NoDecode] = Field(
        default_factory=list,
        description="Without keys, further names that a request's Host and Origin may have, "
        "separated by commas. *.example.org stands for every name under it.",
    )
    retention_days: float | None = Field(
        default=None,
        gt=0,
        description="Delete jobs this long after they finish, and datasets this old that no job "
        "uses. Default: keep everything.",
    )
    max_queued_jobs: int = Field(default=10_000, gt=0, description="Unfinished jobs.")
    max_json_bytes: int = Field(default=8 * MIB, gt=0, description="The body of a job or a batch.")
    reconcile_seconds: float = Field(
        default=2, gt=0, description="The pause between searches for interrupted work."
    )

    @field_validator("api_keys", "allowed_hosts", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        if isinstance(given, str):
            return [item.strip() for item in given.split(",") if item.strip()]
        return given

    @field_validator("allowed_hosts")
    @classmethod
    def _bare_names(cls, names: list[str]) -> list[str]:
        for name in names:
            if not re.fullmatch(r"\*|(\*\.)?[\w.-]+", name, re.ASCII):
                raise ValueError(f"{name!r} is not a host's name; leave out any scheme and port")
        return [name.lower().removesuffix(".") for name in names]

    @field_validator("root_path")
    @classmethod
    def _without_slash(cls, path: str) -> str:
        if f"{path}/".split("/")[1] in ("v1", "docs", "page", "healthz", "readyz", "metrics"):
            raise ValueError("it must not start as one of the service's own routes does")
        return path.rstrip("/")

    def for_workers(self) -> WorkerSettings:
        return WorkerSettings(**{name: getattr(self, name) for name in WorkerSettings.model_fields})
