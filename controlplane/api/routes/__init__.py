"""One module for each group of routes, found by its `router`."""
