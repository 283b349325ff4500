# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A local HTTP server that implements the documented GitHub REST API, backed by a bare repository.

It also serves the gh-pages branch, as GitHub Pages does, and the files of published releases.
"""

import hashlib
import itertools
import json
import re
import subprocess
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

OWNER, NAME, TOKEN = "example", "cuda-python", "fake-token"
API_PREFIX = f"/repos/{OWNER}/{NAME}"
DROP_CONNECTION = 0  # A fault with this status closes the connection without a response.


class HttpError(Exception):
    def __init__(self, status, message, headers=None):
        self.status, self.body, self.headers = status, {"message": message}, headers or {}


@dataclass
class Fault:
    method: str
    path: str  # A regular expression.
    error: HttpError
    repeat_count: int = 1
    skip_count: int = 0
    is_applied: bool = False  # If True, the server applies the request before it returns the error.


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes = field(repr=False)


def get_timestamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class FakeGitHubServer:
    def __init__(self, repository_path):
        self.repository_path = repository_path
        self.pulls, self.issues, self.releases, self.assets = {}, [], {}, {}
        self.pulls_by_commit, self.comments, self.asset_contents = {}, {}, {}
        self.requests, self.faults = [], []
        self.reviews, self.collaborators = {}, set()  # `collaborators` contains user logins and team slugs.
        self.max_page_size = 100
        self.sanitize_asset_name = lambda name: re.sub(r"[^\w.+-]", ".", name)
        self.ids = itertools.count(1000)
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler)
        self.server.github = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def inject_fault(self, method, path, status, message="Server Error", headers=None, **options):
        self.faults.append(Fault(method, path, HttpError(status, message, headers), **options))

    @property
    def write_requests(self):
        return [(request.method, request.path) for request in self.requests if request.method not in ("GET", "HEAD")]

    def run_git(self, *arguments):
        result = subprocess.run(["git", "-C", self.repository_path, *arguments], capture_output=True, check=False)
        return None if result.returncode else result.stdout

    def add_pull_request(self, title, head, base="main", *, labels=(), commits=1, draft=False, body=""):
        number = len(self.pulls) + 1
        self.pulls[number] = {
            "number": number,
            "title": title,
            "body": body,
            "state": "open",
            "draft": draft,
            "user": {"login": "contributor"},
            "labels": [{"name": label} for label in labels],
            "head": {"ref": head, "label": f"{OWNER}:{head}", "sha": "0" * 40},
            "requested_reviewers": [],
            "requested_teams": [],
            "base": {"ref": base},
            "commits": commits,
            "merged": False,
            "merged_at": None,
            "merge_commit_sha": "0" * 40,  # Before the merge, GitHub reports a test merge that is on no branch.
            "updated_at": get_timestamp(),
        }
        return self.pulls[number]

    def mark_merged(self, pull, commits):
        pull.update(
            state="closed",
            merged=True,
            merged_at=get_timestamp(),
            updated_at=get_timestamp(),
            merge_commit_sha=commits[-1],
        )
        self.pulls_by_commit |= dict.fromkeys(commits, pull)

    def handle_request(self, request):
        self.requests.append(request)
        for fault in self.faults:
            if fault.repeat_count and fault.method == request.method and re.search(fault.path, request.path):
                if fault.skip_count:
                    fault.skip_count -= 1
                    continue
                fault.repeat_count -= 1
                if fault.is_applied:
                    self.route_request(request)
                elif request.path.startswith("/uploads/") and fault.error.status == 502:
                    self.route_request(request)[1].update(state="starter", digest=None)
                raise fault.error
        return self.route_request(request)

    def route_request(self, request):
        if request.path.startswith(("/repos/", "/uploads/")):
            if request.headers["Authorization"] not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
                raise HttpError(401, "Bad credentials")
            if request.headers["X-GitHub-Api-Version"] != "2022-11-28":
                raise HttpError(400, "This server supports only API version 2022-11-28.")
        for method, pattern, handler in [
            ("GET", rf"{API_PREFIX}/pulls/(\d+)", self.get_pull),
            ("GET", rf"{API_PREFIX}/pulls", self.list_pulls),
            ("POST", rf"{API_PREFIX}/pulls", self.create_pull),
            ("GET", rf"{API_PREFIX}/pulls/(\d+)/reviews", self.list_reviews),
            ("POST", rf"{API_PREFIX}/pulls/(\d+)/requested_reviewers", self.request_reviewers),
            ("GET", rf"{API_PREFIX}/commits/(\w+)/pulls", self.list_pulls_of_commit),
            ("GET", rf"{API_PREFIX}/issues", self.list_issues),
            ("GET", rf"{API_PREFIX}/issues/(\d+)/comments", self.list_comments),
            ("POST", rf"{API_PREFIX}/issues/(\d+)/comments", self.create_comment),
            ("GET", rf"{API_PREFIX}/releases", self.list_releases),
            ("POST", rf"{API_PREFIX}/releases", self.create_release),
            ("PATCH", rf"{API_PREFIX}/releases/(\d+)", self.update_release),
            ("GET", rf"{API_PREFIX}/releases/(\d+)/assets", self.list_assets),
            ("POST", rf"/uploads{API_PREFIX}/releases/(\d+)/assets", self.upload_asset),
            ("DELETE", rf"{API_PREFIX}/releases/assets/(\d+)", self.delete_asset),
            ("GET", r"/download/([^/]+)/([^/]+)", self.download_asset),
            ("GET", r"/pages/(.*)", self.get_static_page),
        ]:
            if method == request.method.replace("HEAD", "GET") and (match := re.fullmatch(pattern, request.path)):
                return handler(request, *match.groups())
        raise HttpError(404, "Not Found")

    def paginate(self, request, items):
        page_size = min(int(request.query.get("per_page", 30)), self.max_page_size)
        number = int(request.query.get("page", 1))
        headers = {}
        if number * page_size < len(items):
            next_url = f"{self.url}{request.path}?{urlencode(request.query | {'page': number + 1})}"
            headers["Link"] = f'<{next_url}>; rel="next"'
        return 200, items[(number - 1) * page_size : number * page_size], headers

    def get_pull(self, request, number):
        if int(number) not in self.pulls:
            raise HttpError(404, "Not Found")
        return 200, self.pulls[int(number)], {}

    def list_pulls(self, request):
        query = request.query
        pulls = [
            {key: value for key, value in pull.items() if key not in ("merged", "commits")}
            for pull in reversed(self.pulls.values())
            if query.get("state", "open") in ("all", pull["state"])
            and query.get("head") in (None, pull["head"]["label"])
            and query.get("base") in (None, pull["base"]["ref"])
        ]
        return self.paginate(request, pulls)

    def create_pull(self, request):
        fields = json.loads(request.body)
        new_commits = self.run_git("rev-list", f"refs/heads/{fields['base']}..refs/heads/{fields['head']}")
        is_duplicate = any(
            pull["head"]["ref"] == fields["head"] and pull["state"] == "open" for pull in self.pulls.values()
        )
        if not new_commits or is_duplicate or len(fields["title"]) > 256 or len(fields["body"]) > 65536:
            raise HttpError(422, "Validation Failed")
        return 201, self.add_pull_request(**fields, commits=len(new_commits.split())), {}

    def list_reviews(self, request, number):
        return self.paginate(request, self.reviews.get(int(number), []))

    def request_reviewers(self, request, number):
        pull, fields = self.pulls[int(number)], json.loads(request.body)
        users, teams = fields.get("reviewers", []), fields.get("team_reviewers", [])
        if not self.collaborators.issuperset(users + teams):
            raise HttpError(422, "Reviews may only be requested from collaborators.")
        pull["requested_reviewers"] += [{"login": user} for user in users]
        pull["requested_teams"] += [{"slug": team} for team in teams]
        return 201, pull, {}

    def list_pulls_of_commit(self, request, commit):
        return self.paginate(request, [self.pulls_by_commit[commit]] if commit in self.pulls_by_commit else [])

    def list_issues(self, request):
        pulls = [pull | {"pull_request": {"merged_at": pull["merged_at"]}} for pull in reversed(self.pulls.values())]
        since = datetime.fromisoformat(request.query.get("since", "1970-01-01T00:00:00Z"))
        issues = [
            issue
            for issue in self.issues + pulls
            if request.query.get("state", "open") in ("all", issue["state"])
            and set(request.query["labels"].lower().split(",")) <= {label["name"].lower() for label in issue["labels"]}
            and datetime.fromisoformat(issue["updated_at"]) >= since
        ]
        return self.paginate(request, issues)

    def list_comments(self, request, number):
        return self.paginate(request, self.comments.get(int(number), []))

    def create_comment(self, request, number):
        self.comments.setdefault(int(number), []).append(json.loads(request.body))
        return 201, self.comments[int(number)][-1], {}

    def list_releases(self, request):
        return self.paginate(request, list(reversed(self.releases.values())))

    def add_release(self, **fields):
        number = next(self.ids)
        upload_url = f"{self.url}/uploads{API_PREFIX}/releases/{number}/assets{{?name,label}}"
        html_url = f"{self.url}/{OWNER}/{NAME}/releases/tag/{fields['tag_name']}"
        self.releases[number] = {"id": number, "draft": False, "upload_url": upload_url, "html_url": html_url} | fields
        return self.releases[number]

    def create_release(self, request):
        return 201, self.add_release(**json.loads(request.body)), {}

    def update_release(self, request, number):
        release = self.releases[int(number)]
        release.update(json.loads(request.body))
        # GitHub would create a missing tag on the default branch, so the tools must push the tag first.
        assert release["draft"] or self.run_git("rev-parse", f"refs/tags/{release['tag_name']}")
        return 200, release, {}

    def get_release_assets(self, release):
        # The asset URLs of a draft become invalid when it is published.
        tag = "untagged-0123" if release["draft"] else release["tag_name"]
        return [
            asset | {"browser_download_url": f"{self.url}/download/{tag}/{quote(asset['name'])}"}
            for asset in self.assets.values()
            if asset["release"] == release["id"]
        ]

    def list_assets(self, request, number):
        return self.paginate(request, self.get_release_assets(self.releases[int(number)]))

    def upload_asset(self, request, number):
        release, name = self.releases[int(number)], self.sanitize_asset_name(request.query["name"])
        if not release["draft"]:
            raise HttpError(422, "Cannot upload assets to an immutable release.")
        if any(asset["name"] == name for asset in self.get_release_assets(release)):
            raise HttpError(422, "Validation Failed: already_exists")
        digest = f"sha256:{hashlib.sha256(request.body).hexdigest()}"
        asset = {"id": next(self.ids), "release": release["id"], "name": name, "state": "uploaded", "digest": digest}
        self.assets[asset["id"]], self.asset_contents[asset["id"]] = asset, request.body
        return 201, asset, {}

    def delete_asset(self, request, number):
        del self.assets[int(number)]
        return 204, b"", {}

    def download_asset(self, request, tag, name):
        for release in self.releases.values():
            for asset in self.get_release_assets(release):
                if (release["tag_name"], asset["name"], release["draft"]) == (tag, unquote(name), False):
                    return 200, self.asset_contents[asset["id"]], {"Content-Type": "application/octet-stream"}
        raise HttpError(404, "Not Found")

    def get_static_page(self, request, path):
        if request.path.endswith("/"):
            path += "index.html"
        content = self.run_git("cat-file", "blob", f"gh-pages:{path}")
        if content is None:
            raise HttpError(404, "Not Found")
        return 200, content, {"Content-Type": "text/html" if path.endswith(".html") else "text/plain"}


class RequestHandler(BaseHTTPRequestHandler):
    def send_reply(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        try:
            status, content, headers = self.server.github.handle_request(request)
        except HttpError as error:
            status, content, headers = error.status, error.body, error.headers
        if status == DROP_CONNECTION:
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(content)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PATCH = do_DELETE = send_reply

    def log_message(self, *arguments):
        pass
