"""Relays one Unix socket to another: relay.py LISTEN TARGET."""

import asyncio
import sys


async def copy(reader, writer):
    while chunk := await reader.read(2**16):
        writer.write(chunk)
        await writer.drain()
    writer.close()


async def connect(reader, writer):
    far_reader, far_writer = await asyncio.open_unix_connection(sys.argv[2])
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)


async def main():
    await (await asyncio.start_unix_server(connect, sys.argv[1])).serve_forever()


asyncio.run(main())
