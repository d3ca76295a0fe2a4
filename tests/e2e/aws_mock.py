"""Loopback stand-ins for the services that hand out AWS keys. The keys are real ones from MinIO."""

import datetime
import http.server
import json
import threading
import time
import urllib.parse
from xml.etree import ElementTree

from proxy import s3_error
from support import run

ROLE = "arn:aws:iam::123456789012:role/checkpoints"
PASS = "the-pass"  # what each service wants to be shown
ROLES = "/latest/meta-data/iam/security-credentials/"


class KeyService(http.server.ThreadingHTTPServer):
    """STS, a container's agent and an instance's metadata in one.

    MinIO's keys last at least 15 minutes, so a shorter `lifetime` is kept by `refuse_expired`, an
    interceptor for the proxy. With `announce` off, clients are not told when their keys expire.
    """

    def __init__(self, minio):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.minio = minio
        self.lifetime = 900
        self.announce = True
        self.expiries = {}  # by session token
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def issue(self, **parameters):
        user = f"{self.minio['AWS_ACCESS_KEY_ID']}:{self.minio['AWS_SECRET_ACCESS_KEY']}"
        curl = (
            "curl",
            "-fsS",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:sts",
            "-u",
            user,
        )
        form = urllib.parse.urlencode(
            {"Action": "AssumeRole", "Version": "2011-06-15"} | parameters
        )
        answer = run(*curl, "-d", form, self.minio["AWS_ENDPOINT_URL"] + "/").stdout
        found = ElementTree.fromstring(answer).find(".//{*}Credentials")
        keys = {field.tag.partition("}")[2]: field.text for field in found}
        expiry = self.expiries[keys["SessionToken"]] = int(time.time()) + self.lifetime
        if self.announce:
            keys["Expiration"] = datetime.datetime.fromtimestamp(expiry, datetime.UTC).isoformat()
        return keys

    def refuse_expired(self, request):
        if self.expiries.get(request.headers.get("x-amz-security-token"), 0) < time.time():
            return s3_error(400, "ExpiredToken")
        return None


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, allowed, make_text):
        self.server.requests.append(f"{self.command} {self.path}")
        body = make_text().encode() if allowed else b""
        self.send_response(200 if allowed else 403)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def keys_as_json(self):
        keys = self.server.issue()
        keys["Token"] = keys.pop("SessionToken")
        return json.dumps(keys)

    def keys_as_xml(self):
        text = "".join(f"<{name}>{value}</{name}>" for name, value in self.server.issue().items())
        action = "AssumeRoleWithWebIdentity"
        for tag in ("Credentials", f"{action}Result", f"{action}Response"):
            text = f"<{tag}>{text}</{tag}>"
        return text

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        form = dict(urllib.parse.parse_qsl(body))
        self.answer((form["RoleArn"], form["WebIdentityToken"]) == (ROLE, PASS), self.keys_as_xml)

    def do_PUT(self):
        self.answer("x-aws-ec2-metadata-token-ttl-seconds" in self.headers, lambda: PASS)

    def do_GET(self):
        header = "x-aws-ec2-metadata-token" if self.path.startswith(ROLES) else "authorization"
        role_name = self.path == ROLES
        self.answer(
            self.headers[header] == PASS, (lambda: "role") if role_name else self.keys_as_json
        )
