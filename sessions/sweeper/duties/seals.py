"""Seal the audit chains that have grown."""

import logging

from audit.sealing import seal
from sessions.trail import keys

EVERY = 30.0
APART = True

log = logging.getLogger(__name__)


def run() -> None:
    if made := seal(keys.signer()):
        log.debug("Seal %s has the fingerprint %s", made.number, made.fingerprint)
