"""HTTP and the command line."""

import pkgutil

import breakdown  # noqa: F401  It answers for the modules that moved there.

# Or this would hide a user's folder of the same name that has no __init__.py.
__path__ = pkgutil.extend_path(__path__, __name__)
