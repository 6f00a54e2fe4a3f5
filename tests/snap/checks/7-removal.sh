# shellcheck shell=bash disable=SC2016,SC2034
# After scontrol reboot, and then removal.

# shellcheck source=/dev/null
source /var/lib/jobs
PATIENCE=240 becomes "the node rebooted between two jobs, and both ran" "COMPLETED|0:0 COMPLETED|0:0 $(</proc/sys/kernel/random/boot_id)" \
  'echo $(outcome $last) $(outcome $next) $(cat /scratch/next.out)'

submit -o last.out --wrap 'echo run; sleep 3600' >/dev/null
becomes "a job runs into the removal" 'run' 'cat /scratch/last.out'
echo theirs >/usr/local/bin/.sstat
mv /usr/local/bin/.sstat /usr/local/bin/sstat
must snap remove --purge stokehold-helper
matches "removing the helper removes our files, and no other" 'theirs' \
  'find /usr/local | sort | diff - /var/lib/local-before; cat /usr/local/bin/sstat'
becomes "it leaves no process, cgroup or folder" '' \
  'pgrep -au carol; ls /sys/fs/cgroup/system.slice | grep stokehold-steps; ls -d /{run,var/snap}/stokehold-helper 2>/dev/null'

# The snap joins a second cluster, whose controller runs unconfined beside it.
bin=/snap/stokehold/current/bin denied=$(denials)
mkdir /var/lib/other
other() { STOKEHOLD_SOCKET=/var/lib/other/gateway.sock $bin/stokehold "$@"; }
elsewhere=(--set controller.listen=127.0.0.1:7917 --set compute.name=head --set cluster-name=other)
$bin/stokehold-daemon controller --state /var/lib/other/controller "${elsewhere[@]}" &>/var/lib/other/controller.log &
others=$!
$bin/stokehold-daemon gateway --state /var/lib/other/gateway --socket /var/lib/other/gateway.sock "${elsewhere[@]}" \
  &>/var/lib/other/gateway.log &
others+=" $!"
becomes "a controller outside the snap makes a token" 'stokehold1-*' \
  'other token --role compute 2>/dev/null | tee /var/lib/other/token'
matches "a token that does not cover the mode fails the hook" '*wrong role*' 'snap set stokehold join=$(</var/lib/other/token)'
matches "so does joining while a job of its own may run" '*is running*' \
  'snap set stokehold snap.mode=compute join=$(</var/lib/other/token)'
$bin/stokehold scontrol update NodeName=snapvm State=DOWN Reason=leaving
matches "the mode and the token are all that is set" 'status 0' \
  'snap set stokehold snap.mode=compute join=$(</var/lib/other/token); echo status $?'
becomes "the host is a node of that cluster" 'snapvm' 'other sinfo -h -N -o %N'
becomes "its own gateway speaks to that cluster" '*cluster other*' '$bin/stokehold doctor'
matches "the doctor says what became of its own" '*left its own cluster*' '$bin/stokehold doctor'
matches "the token is not shown" 'join (hidden) snap set' '$bin/stokehold config | grep "^join " | xargs'
matches "it can go back" 'status 0' 'snap set stokehold snap.mode=all join=none; echo status $?'
becomes "its own queue is as it was" 'JobHeldUser' '$bin/stokehold squeue -h -j $held -o %r'
matches "confinement denied none of that" '' '[[ $(denials) == "$denied" ]] || denials'
# shellcheck disable=SC2086 # two pids
kill $others && wait $others

must snap install --dangerous --classic stokehold-helper.snap
must snap connect stokehold:helper stokehold-helper:helper
scontrol update NodeName=snapvm State=RESUME
# Its `step` is stopped, so that only the helper can end it.
submit -o stubborn.out --wrap 'kill -STOP $PPID; echo run; sleep 3600' >/dev/null
becomes "a job runs into the removal of the strict snap" 'run' 'cat /scratch/stubborn.out'
must snap remove --purge stokehold
PATIENCE=30 becomes "removing the strict snap kills the jobs" '' 'pgrep -au carol; ls /run/stokehold-helper/steps'
becomes "it leaves only the helper" '/var/snap/stokehold-helper active' \
  'echo $(pgrep -af "^[^ ]*stokehold-(daemon|step)( |$)"; ls -d /var/snap/stokehold*; systemctl is-active snap.stokehold-helper.helper)'
finish
