#!/bin/bash
# One small HTTP request from the host. Credentials travel in CURL_CONFIG, off the command line.
section body
printf '%s' "$CURL_CONFIG" | curl --config - --max-time 30 --write-out '\n@@ reply\n%{http_code} %header{www-authenticate}'
