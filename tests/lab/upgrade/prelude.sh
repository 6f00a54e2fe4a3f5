# shellcheck shell=bash
# What the upgrade checks share. A check is called with two folders of executables, OLD and NEW. It starts on a lab
# cluster that runs a copy of OLD, and `refresh` replaces that copy under the running jobs, as snapd does.

set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=/dev/null
source "$here/../prelude.sh"
export TZ=UTC AWAIT=${AWAIT:-60}
executables=(stokehold stokehold-daemon stokehold-helper stokehold-step)

# enter_lab LAB-OPTION... -- OLD NEW [ARGUMENT]...: run this check again, inside a lab
enter_lab() {
  [[ -z ${LAB_DIR:-} ]] || return 0
  local options=() name
  while [[ $1 != -- ]]; do options+=("$1"); shift; done
  [[ -x ${2:-}/stokehold && -x ${3:-}/stokehold ]] || { echo "usage: $0 OLD-FOLDER NEW-FOLDER" >&2; exit 2; }
  INSTALLED=$(mktemp -d /tmp/upgrade.XXXXXX)
  NEW=$(readlink -f "$3")
  export INSTALLED NEW
  trap 'rm -rf "$INSTALLED"' EXIT
  for name in "${executables[@]}"; do cp "$2/$name" "$INSTALLED"; done
  "$here/../lab" "$INSTALLED/stokehold" "${options[@]}" -- "$(readlink -f "$0")" "${@:2}"
  exit
}

failures=0
# expect WHAT WANTED COMMAND...: COMMAND comes to print WANTED. The check goes on, to show all that is wrong.
expect() {
  await prints "${@:2}" >/dev/null && return
  printf 'FAILED %s\n  wanted: %s\n  got:    %s\n' "$1" "$2" "$("${@:3}" 2>&1)"
  failures=$((failures + 1))
  AWAIT=5
}
prints() { [[ $("${@:2}" 2>/dev/null) == "$1" ]]; }

conclude() {
  local status=$? last_command=$BASH_COMMAND
  ((status == 0)) || echo "FAILED with status $status: $last_command"
  if ((status || failures)); then
    tail -n 8 "$LAB_DIR"/cluster/log/*.log
    exit 1
  fi
  echo passed
}

alice() { as alice "$@"; }
bob() { as bob "$@"; }
record() { sacct -a -n -P -j "$1" -o "$2" "${@:3}" | paste -sd' '; }
pid_of() { cat "$LAB_DIR/cluster/run/$1.pid"; }
has_exited() { [[ $(ps -o stat= -p "$1") != [^Z]* ]]; }
runs() { [[ $(readlink "/proc/$(pid_of "$1")/exe") == "$2" ]]; }

# Stops the helper and every daemon. Dev mode's supervisor is held, so that it starts none of them again.
stop_daemons() {
  local file pids=() pid
  supervisor=$(($(ps -o ppid= -p "$(pid_of controller)")))
  kill -STOP "$supervisor"
  for file in "$LAB_DIR"/cluster/run/*.pid; do pids+=("$(<"$file")"); done
  kill "${pids[@]}"
  for pid in "${pids[@]}"; do await has_exited "$pid"; done
}

# Starts them from NEW, and waits until each does run that.
start_new_daemons() {
  local name file
  for name in "${executables[@]}"; do ln -sf "$NEW/$name" "$INSTALLED"; done
  install "$NEW/stokehold" "$LAB_DIR/cluster/bin/stokehold"
  install "$NEW/stokehold-step" "$LAB_DIR/cluster/libexec/stokehold-step"
  kill -CONT "$supervisor"
  for file in "$LAB_DIR"/cluster/run/*.pid; do
    name=$(basename "$file" .pid)
    if [[ $name == helper ]]; then await runs helper "$NEW/stokehold-helper"; else await runs "$name" "$NEW/stokehold-daemon"; fi
  done
}

refresh() {
  stop_daemons
  start_new_daemons
}
