"""Who asks, which decides the datasets and jobs that exist for them."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self


@dataclass(frozen=True)
class Caller:
    """Both fields are 32 hexadecimal digits, so no stored name holds a key or a user's text."""

    owner: str | None = None
    """None on a service without keys. What has no owner is open to every caller."""
    workspace: str | None = None
    """It keeps the uploads of one call apart from the owner's others, until it is deleted."""

    def in_workspace(self, name: str) -> Self:
        """Two owners who choose the same name get different workspaces."""
        digest = hashlib.sha256(f"{self.owner}/{name}".encode()).hexdigest()
        return replace(self, workspace=digest[:32])

    def sees(self, owner: str | None) -> bool:
        return owner in (None, self.owner)

    def copies_of(self, dataset_id: str) -> list[str]:
        """The names under which it looks for a dataset, in order. It stores under the first.

        An id is a hash of the content. With a copy each, one caller's upload or deletion neither
        shows nor changes what another has.
        """
        places = {"workspace": self.workspace, "owner": self.owner}
        return [*(f"{dataset_id}.{kind}-{of}" for kind, of in places.items() if of), dataset_id]


def dataset_id_of(copy: str) -> str:
    return copy.partition(".")[0]


def workspace_of(copy: str) -> str | None:
    return copy.partition(".workspace-")[2] or None


KEYLESS = Caller()
