"""A few pages at the paths of WebArena's sites, behind their four login forms.

Run as a script, it is the process of a site container.
"""

import html
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

USERNAME, PASSWORD = "MarvelsGrantMan136", "not-a-secret"
BIOGRAPHY = f"/user/{USERNAME}/edit_biography"
HOTTEST = "/f/space/69581/the-moon-saturn-and-jupiter-through-my-4-telescope-and"
LOGINS = {
    "/users/sign_in": ("Username or email", "Sign in"),
    "/login": ("Username", "Log in"),
    "/customer/account/login/": ("Email", "Sign In"),
    "/admin": ("Username", "Sign in"),
}
LOGIN = """<form method=post><label>{} <input name=user></label>
<label>Password <input name=password type=password></label><button>{}</button></form>"""
HOME = f"""<h1>Home</h1><p>Biography: {{biography}}</p>
<a href=/dashboard/todos>Todos</a> <a href={BIOGRAPHY}>Edit</a> <a href={HOTTEST}>Hottest</a>
<a href=/widgets target=_blank>Widgets</a>"""
PAGES = {
    "/admin": "<h1>Best seller of 2022</h1><p>Quest Lumaflex™ Band</p>",
    "/dashboard/todos": "<h1>To-do list</h1>",
    BIOGRAPHY: """<form method=post><textarea aria-label=Biography
        name=user_biography[biography]></textarea><button>Save</button></form>""",
    HOTTEST: """<button onclick="fetch('/f/space/subscribe.json', {method: 'POST'})
        .then(reply => reply.json()).then(() => this.textContent = 'Subscribed')"
        >Subscribe</button>""",
    "/widgets": """<button onclick="if (confirm('Sure?')) this.textContent = 'Deleted'"
        >Delete</button><iframe srcdoc="<input aria-label=Inner>"></iframe>""",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        path, _, query = self.path.partition("?")
        known = "session=open" in self.headers.get("Cookie", "")
        if path == "/away":
            self.reply("", 302, Location=query)
        elif path == "/debug":
            self.reply(f"<h1>Logged in with {PASSWORD}</h1>")
        elif path in LOGINS and self.server.logs_in_at:
            self.reply("", 302, Location=self.server.logs_in_at + path)
        elif path in LOGINS and not (known and path in PAGES):
            self.reply(LOGIN.format(*LOGINS[path]))
        elif known:
            self.reply(PAGES.get(path, HOME.format(biography=html.escape(self.server.biography))))
        else:
            self.reply("Log in first.", 403)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.forms.append(form)
        if self.path == BIOGRAPHY:
            self.server.biography = form["user_biography[biography]"][0]
            self.reply("", 302, Location="/")
        elif self.path.endswith(".json"):
            self.reply('{"subscribed": true}', kind="application/json")
        elif form == {"user": [USERNAME], "password": [PASSWORD]}:
            self.reply("", 302, Location="/", **{"Set-Cookie": "session=open; Path=/"})
        else:
            self.reply(LOGIN.format(*LOGINS[self.path]))

    def reply(self, text, status=200, kind="text/html; charset=utf-8", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        """Silent."""


class Server(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.biography, self.requests = "none yet", []
        self.forms = []
        self.logs_in_at = None  # another site, to which its login pages redirect


@contextmanager
def serving(port=0):
    with Server(port) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    Server(urlsplit(os.environ["WA_ENV_CTRL_EXTERNAL_SITE_URL"]).port).serve_forever()
