#!/bin/bash
# Prints a job's state and the end of its log. It waits a moment, so that a short job needs no second look.
cd "/root/capi-hetzner/$NAME" 2>/dev/null && [[ -s started ]] || exit 0
section state
if flock --wait 2 lock true; then cat exit-code 2>/dev/null || echo 137; else echo running; fi
section age
echo $(($(date +%s) - $(<started)))
section ended
[[ ! -e exit-code ]] || echo $(($(date +%s) - $(stat --format=%Y exit-code)))
section progress
head --bytes=4096 /root/output.json 2>/dev/null || true
section log
tail --bytes=16384 log
