"""Serves so many requests to eight clients of its own, with a new thread for each request."""

import http.client
import http.server
import json
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(zlib.compress(json.dumps(list(range(1000))).encode()))

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64


def fetch(_):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("GET", "/")
    return len(connection.getresponse().read())


server = Server(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
with ThreadPoolExecutor(8) as clients:
    print(sum(clients.map(fetch, range(int(sys.argv[1])))))
