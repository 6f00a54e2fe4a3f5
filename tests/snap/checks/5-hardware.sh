# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# GPUs that the node finds by itself, and its local disk. The host gets a mock NVML, and the files of NVIDIA's driver.

disk_of() { df --output=size -k "$1" | awk 'NR == 2 { print int($1 / 1024) }'; }
matches "the local disk is the host's /tmp" "$(disk_of /tmp)" 'sinfo -h -p batch -o %d'

# tell_nvml STATE_OF_THE_SECOND_GPU [LINE], in the form that nvml.c describes
tell_nvml() {
  printf '%s\n' 'gpu 7 1 GPU-07 40960 90 100 ok NVIDIA A100-SXM4-40GB' \
    "gpu 8 0 GPU-08 40960 0 0 $1 NVIDIA A100-SXM4-40GB" "${2-}" >/run/nvml.new
  chmod 644 /run/nvml.new
  mv /run/nvml.new /run/nvml
}

# add_gpu ADDRESS MINOR STAND_IN: the kernel names neither its model nor its UUID, so those can only be NVML's
add_gpu() {
  mkdir -p "/proc/driver/nvidia/gpus/$1" "/sys/bus/pci/devices/$1"
  printf 'Device Minor: \t %s\n' "$2" >"/proc/driver/nvidia/gpus/$1/information"
  echo "$2" >"/sys/bus/pci/devices/$1/local_cpulist"
  must cp -a "$3" "/dev/nvidia$2"
}

# As on a node that has never run.
forget_gpus() { find "$common/state" -name gpus -delete; }
reason() { sinfo -hR -o %E; }
gpu_figures() { "$@" -nP -o TRESUsageInTot | grep -o 'gres/[^,]*' | xargs; }

denied=$(denials)
# Where system users may run jobs, the watcher is root's.
must snap set stokehold-helper allow-system-users=false
must install -m 644 /share/libnvidia-ml.so.1 /usr/lib
tell_nvml ok
for folder in /proc/driver /sys/bus/pci/devices; do must mount -t tmpfs -o mode=755 mock $folder; done
add_gpu 0000:07:00.0 1 /dev/standin1
add_gpu 0000:08:00.0 0 /dev/standin0
sed 's/standin/nvidia/' /scratch/opens >/scratch/opens-nvidia
forget_gpus
# The snap's own tree has neither the link nor the folder.
must install -d -m 1777 /srv/disk
must ln -s /srv/disk /local
must snap set stokehold compute.gres=auto,shard:4 compute.gres-files=auto compute.gpu-interval=2 \
  compute.job-tmp=true compute.tmp-folder=/local

becomes "the watcher finds the GPUs, with NVML's model, memory and UUID" \
  '*gpu0 Memory=40G UUID=GPU-07 Cores=1 Files=/dev/nvidia1 Model=NVIDIA A100*gpu1 Memory=40G UUID=GPU-08 Cores=0 *' \
  'scontrol -d show node snapvm'
becomes "the node offers them" 'idle gpu:a100:2*shard:4*' 'sinfo -h -p batch -o "%t %G"'
compute=$(pid_of compute)
matches "compute started again for them, as the same confined process" 'snap.stokehold.compute (enforce) 1' \
  'echo $(cat /proc/$compute/attr/apparmor/current) $(journalctl -q -o cat _PID=$compute | grep -c "starting again")'
matches "NVML is loaded by the watcher alone, as nobody" 'nobody stokehold-step' \
  'ps -o user= -o comm= $(grep -ls libnvidia-ml /proc/[0-9]*/maps | cut -d/ -f3) | xargs'
matches "the local disk is the host's compute.tmp-folder" "$(disk_of /srv/disk)" 'sinfo -h -p batch -o %d'
matches "a job without a GPU opens neither" 'opens' 'carol srun -Q --mem=50M sh opens-nvidia'

cat >/scratch/shard.sh <<'EOF'
#!/bin/sh
sh opens-nvidia
touch "$TMPDIR/left" && stat -c '%U %a %n' "$TMPDIR"
srun sh -c 'echo $$ >shard.pid; until [ -e shard.done ]; do sleep 1; done'
EOF
job=$(submit --gres=shard:1 -o shard.out shard.sh)
becomes "a job on the first GPU of the bus starts" '+([0-9])' 'cat /scratch/shard.pid'
matches "it opens that GPU's file alone, and has a TMPDIR of its own" "opens 1?carol 700 /local/stokehold-$job.0-*" \
  'cat /scratch/shard.out'
# More than the whole GPU is said to have in use, so the peak shows whether compute has traced the process to its step.
tell_nvml ok "process GPU-07 $(</scratch/shard.pid) 30 512"
becomes "sstat has its process's part of the GPU" 'gres/gpumem=512M gres/gpuutil=90' 'gpu_figures carol sstat -j $job.0'

tell_nvml lost
becomes "a lost GPU drains the node" 'GPU 1 (0000:08:00.0 GPU-08) is lost*' reason
tell_nvml ok crash
becomes "so does a watcher that cannot run" 'GPUs are not watched*' reason
tell_nvml ok
becomes "the node returns with both" 'snapvm mix' node
touch /scratch/shard.done
becomes "its job ran on" 'COMPLETED|0:0' 'outcome $job'
becomes "sacct has what it used of the GPU" 'gres/gpumem=512M gres/gpuutil=90' 'gpu_figures sacct -a -j $job.0'
becomes "its TMPDIR has gone" '' 'ls -A /srv/disk'
matches "confinement denied none of that" '' '[[ $(denials) == "$denied" ]] || denials'

rm /usr/lib/libnvidia-ml.so.1
must systemctl stop snap.stokehold.compute
must umount -l /proc/driver /sys/bus/pci/devices
rm /dev/nvidia[01]
forget_gpus
must snap set stokehold compute.gres=auto
must systemctl start snap.stokehold.compute
becomes "without a driver, the node has no GPUs" 'idle (null)' 'sinfo -h -p batch -o "%t %G"'
