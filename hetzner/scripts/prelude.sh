#!/bin/bash
# Comes before every script.
set -euo pipefail
export LC_ALL=C

# Starts a named part of the output.
section() {
  printf '\n@@ %s\n' "$1"
}

# Ends the script with a reason that the operator knows, and a message for the user.
fail() {
  section failure
  # Only the end of a job's log is read, and the reason must be within it.
  printf '%s %s\n' "$1" "${2:0:8192}"
  exit 1
}
