#!/bin/bash
# Detached and delayed, so that this session ends in good order first.
setsid --fork bash -c 'sleep 0.5; reboot' >/dev/null 2>&1
