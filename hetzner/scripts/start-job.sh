#!/bin/bash
# Runs JOB detached, unless it is running already. The job holds the lock for as long as it lives.
umask 077
mkdir -p "/root/capi-hetzner/$NAME"
cd "/root/capi-hetzner/$NAME" || exit
exec 9>>lock
flock --nonblock 9 || exit 0
rm -f exit-code
printf '%s' "$JOB" >job.sh
date +%s >started
umask 022
setsid --fork bash -c 'bash job.sh >log 2>&1 9>&-; echo $? >exit-code; rm job.sh' >/dev/null 2>&1
