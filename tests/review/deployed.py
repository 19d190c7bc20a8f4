"""What the tests' workers run."""

from tests.review.desk import build
from tests.review.workflows import batch, shaky, ticket

desk = build()
__all__ = ["batch", "desk", "shaky", "ticket"]
