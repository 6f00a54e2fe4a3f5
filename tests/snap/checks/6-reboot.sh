# shellcheck shell=bash disable=SC2016,SC2034
# After the reboot, and into one that the cluster makes.

# shellcheck source=/dev/null
source /var/lib/jobs
PATIENCE=240 becomes "a job that may be requeued runs again" 'COMPLETED|0:0 run run' \
  'echo $(outcome $requeue) $(cat /scratch/requeue.out)'
becomes "one that may not is NODE_FAIL" 'NODE_FAIL|* run' 'echo $(outcome $no_requeue) $(cat /scratch/no-requeue.out)'
becomes "the node has returned by itself" 'snapvm idle' node
becomes "the TMPDIRs from before the reboot have gone" '' 'ls -A /srv/disk'
matches "the queue is as it was" 'JobHeldUser' 'squeue -h -j $held -o %r'

must stokehold config set 'site.reboot-program=/usr/bin/sudo /usr/sbin/reboot'
cat /proc/sys/kernel/random/boot_id >/var/lib/ordered-reboot
last=$(submit -o /dev/null --wrap 'sleep 10')
becomes "a job runs before scontrol reboot" RUNNING 'squeue -h -j $last -o %T'
must scontrol reboot ASAP snapvm
next=$(submit -o next.out --wrap 'cat /proc/sys/kernel/random/boot_id')
declare -p last next >>/var/lib/jobs
exit 76
