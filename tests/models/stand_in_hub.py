"""A small hub on loopback, with paged replies, and with 429s and broken downloads on demand."""

import hashlib
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

NAME, WEIGHTS, _PAGE = "someone/suite", "model.safetensors", 2


def _sha(content):
    return hashlib.sha1(content).hexdigest()


class Hub(ThreadingHTTPServer):
    """`revisions` holds the files of each, by name."""

    def __init__(self, revisions, tags=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.revisions, self.tags = revisions, tags
        self.commits = {_sha(name.encode()): name for name in revisions}
        self.busy, self.broken = Counter(), Counter()
        """How many more requests with this word get a 429, and downloads of this revision break off."""
        self.downloads, self.before_download = [], lambda revision: None
        self.address = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        """A client that is killed leaves in the middle of a reply."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, address = self.server, urlsplit(self.path)
        for word in (word for word in +hub.busy if word in address.path):
            hub.busy[word] -= 1
            return self._reply({"error": "slow down"}, 429, {"Retry-After": "1"})
        if address.path == f"/api/models/{NAME}/refs":
            refs = [{"name": name, "ref": name, "targetCommit": sha} for sha, name in hub.commits.items()]
            tags = [each for each in refs if each["name"] in hub.tags]
            return self._reply({"branches": [e for e in refs if e not in tags], "tags": tags, "converts": []})
        found = re.fullmatch(rf"(?:/api/models)?/{NAME}/(\w+)/([^/]+)/?(.*)", unquote(address.path))
        if not found or (revision := hub.commits.get(found[2], found[2])) not in hub.revisions:
            return self._reply({"error": "not found"}, 404, {"X-Error-Code": "RevisionNotFound"})
        files, commit = hub.revisions[revision], _sha(revision.encode())
        if found[1] == "revision":
            return self._reply({"id": NAME, "sha": commit, "siblings": [{"rfilename": e} for e in files]})
        if found[1] == "tree":
            start = int(parse_qs(address.query).get("cursor", [0])[0])
            tree = [{"type": "file", "path": at, "size": len(e), "oid": _sha(e)} for at, e in files.items()]
            link = {"Link": f'<{hub.address}{address.path}?cursor={start + _PAGE}>; rel="next"'}
            return self._reply(tree[start : start + _PAGE], 200, link if start + _PAGE < len(tree) else {})
        if (content := files.get(found[3])) is None:
            return self._reply({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        breaks = False
        if (self.command, found[3]) == ("GET", WEIGHTS):
            hub.before_download(revision)
            hub.downloads.append(revision)
            breaks = hub.broken[revision] > 0
            hub.broken[revision] -= breaks
        return self._reply(content, 200, {"X-Repo-Commit": commit, "ETag": f'"{_sha(content)}"'}, breaks)

    def _reply(self, content, status=200, headers=None, breaks=False):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if breaks else body)
