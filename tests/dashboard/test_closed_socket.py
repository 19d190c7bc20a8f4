import asyncio

from uvicorn.protocols.utils import ClientDisconnected

from controlplane.dashboard.sockets import Live


def test_a_word_for_a_tab_that_has_just_closed_is_dropped():
    async def closed(message):
        raise ClientDisconnected

    live = Live()
    live.base_send = closed
    asyncio.run(live.send("beat"))
