"""Requests and results of the v1 API."""

import pkgutil

# Or this would hide a user's folder of the same name that has no __init__.py.
__path__ = pkgutil.extend_path(__path__, __name__)
