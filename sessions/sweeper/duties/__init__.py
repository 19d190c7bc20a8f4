"""One module for each duty of the sweeper. Each is safe to run twice at once, and in any order."""
