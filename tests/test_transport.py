"""What the transport does with an answer that is not Nomad's."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from drainproof import NomadError
from drainproof.nomad.api.endpoint import Endpoint
from drainproof.nomad.api.transport import Transport


@pytest.mark.parametrize("method", ["get", "put", "delete"])
def test_a_redirect_is_an_error_and_takes_the_token_nowhere(method):
    asked = []

    class Redirects(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        do_PUT = do_DELETE = do_GET

    with HTTPServer(("127.0.0.1", 0), Redirects) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = Endpoint(address=f"http://127.0.0.1:{server.server_port}", token="a-token-of-ours")
        with pytest.raises(NomadError, match="answered 307"):
            getattr(Transport(lambda: endpoint), method)("job", "a/b")
        server.shutdown()

    assert asked == ["/v1/job/a%2Fb"]
