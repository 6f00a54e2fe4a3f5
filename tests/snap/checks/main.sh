#!/bin/bash
# Runs in the VM, as root, once after each of its three boots. Each numbered file goes on from the one before it.
# shellcheck disable=SC2317 # the numbered files call these functions
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/snap/bin STOKEHOLD_TIMEOUT=60
results=/var/lib/checks
export common=/var/snap/stokehold/common

verdict() { # ok|FAILED NAME
  echo "$1" >>"$results"
  printf '%-6s %4ds %s\n' "$1" "$SECONDS" "$2"
}

# matches NAME PATTERN SCRIPT: all that SCRIPT prints, run once, matches the shell pattern
matches() { try 0 "$@"; }

# becomes NAME PATTERN SCRIPT: likewise, but SCRIPT is run again until it does
becomes() { try "${PATIENCE:-90}" "$@"; }

# `snap` prints this note of snapd's if it happens to poll just as a hook's order to a service is carried out.
without_progress() { sed -E '/^[0-9TZ:+-]+ INFO task ignored$/d'; }

try() {
  local said until=$((SECONDS + $1))
  # shellcheck disable=SC2053 # it is a pattern
  until said=$(eval "$4" 2>&1 | without_progress); [[ $said == $3 ]]; do
    if ((SECONDS >= until)); then
      verdict FAILED "$2"
      printf '  ran:\n%s\n  expected:\n%s\n  got:\n%s\n' "$4" "$3" "$said"
      return 1
    fi
    sleep 0.5
  done
  verdict ok "$2"
}

# must COMMAND...: what the checks that follow cannot do without
must() {
  local said
  said=$("$@" 2>&1) || { verdict FAILED "$*: $said"; finish; }
}

finish() {
  local failed
  failed=$(grep -c FAILED "$results")
  ((failed == 0)) || journalctl --no-pager -o short-monotonic -n 150 -u 'snap.stokehold*' -u 'stokehold*'
  echo "$(grep -c ok "$results") passed, $failed failed"
  exit $((failed != 0))
}

# carol COMMAND...: as a user whom only the host's NSS module knows, from /scratch
carol() { (cd /scratch && HOME=/nfs/carol USER=carol setpriv --reuid carol --regid carol --init-groups "$@"); }
submit() { carol sbatch --parsable --mem=100M "$@"; }
outcome() { sacct -a -XnP -j "$1" -o State,ExitCode; }
pid_of() { systemctl show --value -p MainPID "snap.stokehold.$1"; }
pids() { systemctl show --value -p MainPID snap.stokehold.{controller,dbd,gateway,compute} | xargs; }
# The services that run, if they are also the ones that would start at boot.
services() { snap services stokehold | awk 'NR > 1 && $2 $3 != "disabledinactive" { print substr($1, 11) ($2 $3 == "enabledactive" ? "" : "?") }' | xargs; }
node() { sinfo -h -N -o '%N %t' | sort -u; }
denials() { journalctl -q -o cat _TRANSPORT=kernel _TRANSPORT=audit | grep -E 'apparmor="DENIED"|type=1326|SECCOMP' | grep 'snap\.stokehold\.'; }

files=(/share/checks/[1-5]-*.sh)
[[ ! -e $results ]] || files=(/share/checks/6-*.sh)
[[ ! -e /var/lib/ordered-reboot ]] || files=(/share/checks/7-*.sh)
for file in "${files[@]}"; do
  # shellcheck source=/dev/null
  source "$file"
done
exit 75 # reboot
