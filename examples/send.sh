#!/bin/sh
# Send one map with curl: sh examples/send.sh [HOST:HTTP_PORT]
curl --silent --show-error --fail-with-body --noproxy '*' "http://${1:-127.0.0.1:50052}/v1/send" \
    --header 'Content-Type: application/json' \
    --data '{"maps": [[0, 90, 180, 270], [90, 180, 270, 0]], "snr_db": 15}'
