"""A whole installation on one machine: PostgreSQL, web and workers under one supervisor."""
