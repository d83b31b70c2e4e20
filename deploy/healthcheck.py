"""A container's health check: fails unless its node is ready. Light, since it shares the IRS's memory limit."""

import http.client
import os
import ssl
import sys

port = int(os.environ["PSILINK_HTTP_PORT"])
if folder := os.environ.get("PSILINK_TLS"):
    context = ssl.create_default_context(cafile=f"{folder}/ca.pem")
    context.load_cert_chain(f"{folder}/cert.pem", f"{folder}/key.pem")
    context.check_hostname = False  # the node's certificate need not name loopback
    connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=3, context=context)
else:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=3)
connection.request("GET", "/readyz")
sys.exit(connection.getresponse().status != 200)
