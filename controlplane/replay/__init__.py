"""Running today's code against a session's journal. Only `stored` and `jobs` need Django."""
