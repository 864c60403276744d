"""One module for each group of routes. `create_app` includes their routers."""
