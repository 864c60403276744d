"""Every setting: a flag of `breakdown serve`, and an environment variable `BREAKDOWN_<NAME>`."""

from typing import Annotated, Any

from pydantic import Field, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from service.tables.limits import MIB, TableLimits
from workers.settings import WorkerSettings


class Settings(BaseSettings, TableLimits, WorkerSettings):
    model_config = SettingsConfigDict(env_prefix="BREAKDOWN_", env_ignore_empty=True)

    host: str = Field(default="127.0.0.1", description="Any but a loopback address needs keys.")
    port: int = Field(default=8000, ge=0, le=65535, description="0 picks a free one.")
    api_keys: Annotated[list[str], NoDecode] = Field(
        default_factory=list, repr=False, description="Bearer tokens, separated by commas."
    )
    allow_unauthenticated: bool = Field(
        default=False, description="Listen beyond loopback without keys."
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

    @field_validator("api_keys", mode="before")
    @classmethod
    def _split(cls, keys: Any) -> Any:
        if isinstance(keys, str):
            return [key.strip() for key in keys.split(",") if key.strip()]
        return keys

    def for_workers(self) -> WorkerSettings:
        return WorkerSettings(**{name: getattr(self, name) for name in WorkerSettings.model_fields})
