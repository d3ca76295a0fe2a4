"""Where the contenders keep their data, and how its traffic is counted."""

import http.client
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from support import Host, run


class Store:
    def __init__(self, variables, scratch):
        self.variables = variables
        self.host = Host(scratch, variables)

    def place(self, name):
        return f"{self.variables['CKPTFS_REPO']}/{name}"

    def counters(self, url):
        """Running totals, as the store itself sees them."""
        return {}


class Directory(Store):
    def counters(self, url):
        sizes = run("find", url, "-type", "f", "-printf", r"%s\n", check=False).stdout.split()
        return {"sent": sum(map(int, sizes)), "objects": len(sizes)}

    def remove(self, url):
        shutil.rmtree(url, ignore_errors=True)


class MinIO(Store):
    METRICS = {
        "requests": "minio_api_requests_total",
        "sent": "minio_api_requests_traffic_received_bytes",
        "received": "minio_api_requests_traffic_sent_bytes",
    }

    def counters(self, url):
        server = http.client.HTTPConnection(urlsplit(self.variables["AWS_ENDPOINT_URL"]).netloc)
        server.request("GET", "/minio/metrics/v3/api/requests")
        reply = server.getresponse()
        text = reply.read().decode()
        server.close()
        assert reply.status == 200, text
        return {
            name: sum(map(float, re.findall(rf"^{metric}\b.* (\S+)$", text, re.MULTILINE)))
            for name, metric in self.METRICS.items()
        }

    def remove(self, url):
        endpoint = self.variables["AWS_ENDPOINT_URL"]
        self.host.execute("s5cmd", "--endpoint-url", endpoint, "rm", f"{url}/*", check=False)


class HDFS(Store):
    def rest_url(self, url, query):
        place = urlsplit(url)
        user = self.variables.get("HADOOP_USER_NAME", Path.home().owner())
        return f"http://{place.netloc}/webhdfs/v1{place.path}?user.name={user}&{query}"

    def remove(self, url):
        self.host.execute("curl", "-sX", "DELETE", self.rest_url(url, "op=DELETE&recursive=true"))


STORES = {"directory": Directory, "minio": MinIO, "hdfs": HDFS}
