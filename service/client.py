"""`service.client`, which the manual gives as another name of `breakdown.Client`."""

from breakdown.client import Client as Client
