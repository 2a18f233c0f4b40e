#!/bin/bash
# Runs the administrator's program, which PROGRAM holds in base64.
printf '%s' "$PROGRAM" | base64 --decode >program
chmod 700 program
./program
