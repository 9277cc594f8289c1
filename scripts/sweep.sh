#!/usr/bin/env bash
# Trains every combination of some flags, several at a time, and compares the runs.
#
#   scripts/sweep.sh FOLDER [--gpus 0,1 | --jobs N] NAME=A,B... [-- flags for every run]
#
# --gpus runs one at a time on each GPU listed; --jobs runs N at a time on the CPU's cores.
# Ctrl-C saves every run. The same command again skips the finished and resumes the others.
set -u

usage() { sed -n '2,7s/^# \{0,1\}//p' "$0"; exit "$1"; }
root=$(dirname "$0")/..
launch() {  # from a checkout, or as installed if this file was copied elsewhere
  if [[ -f $root/train.py ]]; then exec "${PYTHON:-python}" "$root/$1.py" "${@:2}"; fi
  exec rnn7 "$@"
}

case ${1:-} in -h | --help) usage 0 ;; "" | -* | *=*) usage 2 >&2 ;; esac
folder=$1 slots=("") grid=("")
shift
while (($#)); do
  case $1 in
    --gpus)
      [[ ${2:-} =~ ^[0-9]+(,[0-9]+)*$ ]] || usage 2 >&2
      slots=()
      for gpu in ${2//,/ }; do slots+=("--gpu $gpu"); done
      shift ;;
    --jobs)
      [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || usage 2 >&2
      slots=() cores=$(($(nproc) / $2))
      for ((i = 0; i < $2; i++)); do slots+=("--gpu -1 --threads $((cores ? cores : 1))"); done
      shift ;;
    --) shift; break ;;
    [a-z]*=?*)
      IFS=, read -ra values <<<"${1#*=}"
      grown=()
      for point in "${grid[@]}"; do
        for value in "${values[@]}"; do grown+=("${point:+$point,}${1%%=*}=$value"); done
      done
      grid=("${grown[@]}") ;;
    *) usage 2 >&2 ;;
  esac
  shift
done
[[ ${grid[0]} ]] || usage 2 >&2

pids=() names=() failed=0
stop() { trap '' INT TERM; kill "${pids[@]}" 2>/dev/null; wait; echo "Saved. Run it again to go on." >&2; exit "$1"; }
trap 'stop 130' INT
trap 'stop 143' TERM
reap() {
  wait "${pids[$1]}" || { failed=1; echo "${names[$1]}: $(tail -n 1 "${names[$1]}/train.log")" >&2; }
  unset "pids[$1]"
}

for point in "${grid[@]}"; do
  slot=0
  while [[ ${pids[slot]:-} ]] && kill -0 "${pids[slot]}" 2>/dev/null; do
    slot=$(((slot + 1) % ${#slots[@]}))
    ((slot)) || sleep 0.2
  done
  [[ ${pids[slot]:-} ]] && reap "$slot"
  run=$folder/${point//\//%2F}
  IFS=, read -ra settings <<<"$point"
  read -ra device <<<"${slots[slot]}"
  mkdir -p "$run" || exit 2
  echo "Training $run" >&2
  launch train "${device[@]}" "$@" "${settings[@]/#/--}" --runDir "$run" --resume >>"$run/train.log" 2>&1 &
  pids[slot]=$! names[slot]=$run
done
for slot in "${!pids[@]}"; do reap "$slot"; done
(launch compare "$folder") && exit "$failed"
