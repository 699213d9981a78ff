"""The worker's side: answer calls on one adapter, a JSON line each, until input ends."""

import signal
import sys

from envlab.core import loading, wire
from envlab.core.errors import EnvlabError, InputError
from envlab.core.streams import reserve_stdout


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the owner decides what Ctrl-C means
    replies = reserve_stdout().buffer
    env = None
    try:
        for line in sys.stdin.buffer:
            method, args = wire.decode(line)
            try:
                if env is None:
                    address, data, options = args
                    env = loading.create(loading.load(address), data, options)
                    reply: dict[str, object] = {"value": None}
                else:
                    reply = {"value": loading.call(env, method, *args)}
            except EnvlabError as error:
                reply = {"error": str(error), "input": isinstance(error, InputError)}
            replies.write(wire.encode(reply))
            replies.flush()
    finally:
        if env is not None:
            loading.close(env)


if __name__ == "__main__":
    main()
