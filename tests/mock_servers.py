"""Servers on loopback whose every answer a test decides."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ONE_TEXT = {"properties": {"text": {"type": "string"}}, "required": ["text"]}


class Redirect(str):
    """As an answer, it sends the client to this URL."""


def completion(content):
    return {"choices": [{"message": {"content": content}}]}


@contextmanager
def http_server(routes):
    """A route is JSON, a status with JSON, a `Redirect`, or a function from the body to one."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.keys.append(self.headers["Authorization"])
            answer = routes.get(self.path, (404, {}))
            if callable(answer):
                answer = answer(json.loads(data or "null"))
            if isinstance(answer, Redirect):
                self.send_response(307)
                self.send_header("Location", answer)
                self.end_headers()
                return
            status, body = answer if isinstance(answer, tuple) else (200, answer)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_GET = do_POST = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys = []
        server.root = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.root}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def seen(text=None, reward=0.0, done=False, **fields):
    observation = fields if text is None else {"text": text, **fields}
    data = {"observation": observation, "reward": reward, "done": done}
    return {"type": "observation", "data": data}


def declined(message):
    return {"type": "error", "data": {"code": "EXECUTION_ERROR", "message": message}}


@contextmanager
def openenv_server(reset, step=None, routes=None):
    """`reset` and `step` answer the data of a message. `routes` answer plain GETs."""
    from websockets.exceptions import ConnectionClosed
    from websockets.sync.server import serve

    def http(connection, request):
        server.keys.append(request.headers.get("Authorization"))
        answer = ({"/schema": {"action": ONE_TEXT}} | (routes or {})).get(request.path)
        if isinstance(answer, Redirect):
            response = connection.respond(307, "")
            response.headers["Location"] = answer
            return response
        if request.path != "/ws":
            return connection.respond(200 if answer else 404, json.dumps(answer))

    def session(socket):
        with suppress(ConnectionClosed):
            while (message := json.loads(socket.recv()))["type"] != "close":
                answer = reset if message["type"] == "reset" else step
                socket.send(json.dumps(answer(message["data"])))

    with serve(session, "127.0.0.1", 0, process_request=http) as server:
        server.keys = []
        server.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
