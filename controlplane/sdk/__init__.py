"""The engine, and what workflows call. It speaks to a `Journal`, and loads no Django."""
