#!/usr/bin/env bash
# Runs sweep.py from a checkout, or the installed `rnn7 sweep` if this file was copied elsewhere.
root=$(dirname "$0")/..
if [[ -f $root/sweep.py && -f $root/train.py ]]; then exec "${PYTHON:-python}" "$root/sweep.py" "$@"; fi
exec rnn7 sweep "$@"
