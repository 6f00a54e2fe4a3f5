# shellcheck shell=bash disable=SC2016
# After the reboot, and then removal.

# shellcheck source=/dev/null
source /var/lib/jobs
PATIENCE=240 becomes "a job that may be requeued runs again" 'COMPLETED|0:0 run run' \
  'echo $(outcome $requeue) $(cat /scratch/requeue.out)'
becomes "one that may not is NODE_FAIL" 'NODE_FAIL|* run' 'echo $(outcome $no_requeue) $(cat /scratch/no-requeue.out)'
becomes "the node has returned by itself" 'snapvm idle' node
matches "the queue is as it was" 'JobHeldUser' 'squeue -h -j $held -o %r'

submit -o last.out --wrap 'echo run; sleep 3600' >/dev/null
becomes "a job runs into the removal" 'run' 'cat /scratch/last.out'
echo theirs >/usr/local/bin/.sstat
mv /usr/local/bin/.sstat /usr/local/bin/sstat
must snap remove --purge stokehold-helper
matches "removing the helper removes our files, and no other" 'theirs' \
  'find /usr/local | sort | diff - /var/lib/local-before; cat /usr/local/bin/sstat'
becomes "it leaves no process and no cgroup" '' 'pgrep -au carol; ls /sys/fs/cgroup/system.slice | grep stokehold-steps'
must snap remove --purge stokehold
matches "removing the strict snap leaves nothing" '' 'pgrep -a stokehold; ls -d /var/snap/stokehold* /run/stokehold* 2>/dev/null'
finish
