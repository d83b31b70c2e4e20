"""A container's health check: fails unless its node is ready. Light, since it shares the IRS's memory limit."""

import http.client
import os
import sys

connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["PSILINK_HTTP_PORT"]), timeout=3)
connection.request("GET", "/readyz")
sys.exit(connection.getresponse().status != 200)
