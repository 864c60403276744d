"""From a request to a question, and from findings to a result. Nothing here searches."""
