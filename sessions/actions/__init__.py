"""Everything that changes the truth. Each action takes an actor, checks permission, and writes the change
and its audit event in one transaction."""
