"""One module for each job kind, with `body(request, result, subject) -> Body`."""
