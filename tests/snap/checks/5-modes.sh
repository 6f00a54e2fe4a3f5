# shellcheck shell=bash disable=SC2016,SC2034
# Roles, and the jobs that the reboot will cut short.

held=$(submit -H -o /dev/null --wrap true)
must snap set stokehold snap.mode=login
matches "login runs the gateway and compute" 'compute gateway' services
becomes "the doctor says that its controller is elsewhere" '*FAULT*controller*join=TOKEN*' 'stokehold doctor'
must snap set stokehold snap.mode=dbd,compute
matches "a list runs the services of each role" 'compute dbd gateway' services
must snap set stokehold snap.mode=none
matches "none runs nothing" '' services
must snap set stokehold snap.mode=controller compute.name=other
matches "controller runs no dbd" 'compute controller gateway' services
becomes "no state was lost" 'JobHeldUser' 'squeue -h -j $held -o %r'
matches "and the host is no longer offered, under any name" 'snapvm *[*]' node
must snap set stokehold snap.mode=all compute.name=auto
becomes "all brings the node back" 'snapvm idle' node

declare -p held >/var/lib/jobs
for requeue in requeue no-requeue; do
  echo "${requeue/-/_}=$(submit --$requeue --open-mode=append -o $requeue.out \
    --wrap 'echo run; [ -e /var/lib/rebooted ] || sleep 3600')" >>/var/lib/jobs
done
becomes "two jobs run into the reboot" 'run run' 'cat /scratch/*requeue.out | xargs'
matches "each has a TMPDIR" '2' 'ls /srv/disk | wc -l'
touch /var/lib/rebooted
matches "confinement has denied the daemons nothing" '' denials
