"""Translators between the transcript and each provider. An SDK is imported only when it is called."""
