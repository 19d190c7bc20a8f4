"""The truth about sessions: models, actions, the journal and recovery."""
