"""Where a stored estimator looks for its encoding.

`harden` gives a spec with text columns an estimator that holds an `Encoding`, and those that users
pickled with an earlier release name this module.
"""

from breakdown.data.encoding import CategoryColumn as CategoryColumn
from breakdown.data.encoding import Encoding as Encoding
from breakdown.data.encoding import NumericColumn as NumericColumn
