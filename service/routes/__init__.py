"""One module for each group of routes. The application includes the `router` of each."""
