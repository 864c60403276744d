"""Tables on their way into the service and out of it.

A request's body goes to one of the `readers`, which does the request's `work`:
`bodies` parses it, `formats` makes `cells` of it, and `encode` makes a dataset of those, or
`new_rows` encodes them as an earlier dataset was. Both go by `selection`, `totals`, `labels`,
`numbers`, `column_types` and `sparse`. `export` writes tables as CSV, and reads them back.
"""
