import logging

import controlplane as cp

log = logging.getLogger("shipping")
failed = set()


@cp.step(backoff=0.01)
def weigh(parcel: str) -> int:
    if parcel not in failed:
        failed.add(parcel)
        raise ConnectionError(f"no scales for {parcel}")
    return 3


@cp.effect(approval=True)
async def send(parcel: str) -> None:
    log.warning("It is\non its way")


@cp.workflow
async def ship(parcel: str) -> None:
    weigh(parcel)
    await send(parcel)
