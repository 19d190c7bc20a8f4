"""A sandbox shop with a ledger of its own: `python -m controlplane.examples.shop --help`.

Its three services recover differently. Payments honour idempotency keys, tickets can be looked up, and mail
offers neither. None protects a caller from itself: a refund sent twice without a key is paid twice.
"""
