# shellcheck shell=bash disable=SC2016
# The helper comes and goes, and both snaps are installed again, under the running job.

must snap stop stokehold-helper
becomes "with the helper stopped, sinfo -R says so" '*helper*' 'sinfo -hR -o %E'
matches "and the doctor says how to start it" '*$ sudo snap start --enable stokehold-helper*' 'carol stokehold doctor'
must snap start stokehold-helper
becomes "the node returns with the helper" 'snapvm mix' node
matches "a second job opens the other GPU, and is refused its neighbour's" 'opens 1' 'carol srun -Q --mem=50M --gpus=1 sh opens'

must snap disconnect stokehold:helper
becomes "with the helper disconnected, sinfo -R says so" '*helper*' 'sinfo -hR -o %E'
matches "and the doctor says how to connect it" '*$ sudo snap connect stokehold:helper stokehold-helper:helper*' 'stokehold doctor'
must snap connect stokehold:helper stokehold-helper:helper
becomes "the node returns with the connection" 'snapvm mix' node

rm /usr/local/bin/sstat
(while [[ ! -e /run/refreshed ]]; do [[ -x /usr/local/bin/sbatch ]] || echo missing; sleep 0.2; done >/run/gaps) &
# The charm makes both refreshes. Should it fail, they are made here, for the sake of the checks that follow.
matches "the charm installs both snaps and configures them" \
  '*blocked: set mode*mix?active: all?partitions.batch.nodes snapvm snap set' \
  'PYTHONPATH=/share/charm/src:/share/charm/packages python3 -B /share/charm/tests/on_snapd.py' || {
  must snap install --dangerous --classic stokehold-helper.snap
  must snap install --dangerous stokehold.snap
}
touch /run/refreshed
wait $!
matches "the commands are there all through a refresh, which adds what was lacking" 'slurm *' 'cat /run/gaps; sstat --version'
becomes "the node returns after both refreshes" 'snapvm mix' node
touch /scratch/finish
becomes "the job survived all that, and its exit code is recorded" 'FAILED|7:0' 'outcome $survivor'
matches "it ran once, could still start a step, and both were kept to its GPU" 'opens 0 opens 0 opens 0' \
  'xargs </scratch/survivor.out'
becomes "the doctor finds no fault" '!(*FAULT*)status 0' 'stokehold doctor; echo status $?'
matches "nor does the strict snap's own" '!(*FAULT*)status 0' '/snap/bin/stokehold doctor; echo status $?'
