"""One module for each subcommand, found by its name."""
