# shellcheck shell=bash disable=SC2016
# From nothing to a one-machine cluster, with the doctor's advice at each stage.

sed -i -E 's/^(passwd|group):.*/& extrausers/' /etc/nsswitch.conf
echo 'carol:x:70001:70001::/nfs/carol:/bin/bash' >/var/lib/extrausers/passwd
printf '%s\n' carol:x:70001: physics:x:70100:carol >/var/lib/extrausers/group
must install -d -m 700 -o carol -g carol /nfs/carol
must install -d -m 1777 /scratch
# The site's own file, in the way of one of ours.
echo theirs >/usr/local/bin/sstat
find /usr/local | sort >/var/lib/local-before

must snap install --dangerous stokehold.snap
matches "nothing runs until a mode is chosen" '' services
matches "the strict snap's own doctor asks for a mode, the helper and the connection" \
  '*$ sudo snap set stokehold snap.mode=all*$ sudo snap install*stokehold-helper.snap*$ sudo snap connect*status 1' \
  'stokehold doctor; echo status $?'
must snap install --dangerous --classic stokehold-helper.snap
hash -r
must snap connect stokehold:helper stokehold-helper:helper
# Stand-ins for two GPUs, with the numbers of /dev/full and /dev/random. They last until the reboot.
must mknod -m 666 /dev/standin0 c 1 7
must mknod -m 666 /dev/standin1 c 1 8
echo 'echo opens $(for gpu in 0 1; do head -c0 /dev/standin$gpu 2>/dev/null && echo $gpu; done)' >/scratch/opens
must snap set stokehold snap.mode=all compute.gres=gpu:2 'compute.gres-files=gpu:/dev/standin[0-1]'
matches "the mode all runs every service" 'compute controller dbd gateway' services
becomes "the host becomes a node" 'snapvm idle' node || finish
matches "its CPUs, topology and memory are detected" '2 1:2:1 1[0-9][0-9][0-9]' 'sinfo -h -o "%c %z %m"'

matches "the commands are copies under /usr/local" '/usr/local/bin/sbatch' 'readlink -f "$(command -v sbatch)"'
matches "so are the manual pages and the completions" '2' \
  'cd /usr/local/share; carol grep -l array $PWD/man/man1/sbatch.1 $PWD/bash-completion/completions/sbatch | wc -l'
matches "a file that is not ours is left, and the doctor says so" 'theirs*FAULT*/usr/local/bin/sstat*' \
  'cat /usr/local/bin/sstat; stokehold doctor'

matches "the snap is strict, and has no interface but these" 'strict dbus hardware-observe network network-bind opengl' \
  'echo $(sed -n "s/^confinement: //p" /snap/stokehold/current/meta/snap.yaml) \
     $(snap connections stokehold | awk "NR > 1 { print \$1 }" | sort -u)'
matches "compute may list the PCI bus and read what the GPUs' drivers describe" '3' \
  'grep -cE "^ *(/sys/bus/pci/devices/|@\{PROC\}/driver/nvidia/gpus/./information|/dev/nvidia.) rw?," \
     <(sort -u /var/lib/snapd/apparmor/profiles/snap.stokehold.compute)'
for service in controller dbd gateway compute; do
  account=_daemon_
  [[ $service != compute ]] || account=root
  matches "$service is enforced and filtered, and runs as $account" "snap.stokehold.$service (enforce) 2 $account _daemon_" \
    'pid=$(pid_of $service); echo $(cat /proc/$pid/attr/apparmor/current) $(awk "/^Seccomp:/ { print \$2 }" /proc/$pid/status) \
       $(ps -o ruser:16= -o rgroup:16= $pid)'
done
# Debian's snapd does not enforce D-Bus rules, so the profile is the only evidence.
matches "only compute's profile has the rules for the helper" 'snap.stokehold.compute' \
  'cd /var/lib/snapd/apparmor/profiles && grep -l "peer=(name=org.stokehold.Helper, label=.snap.stokehold-helper.helper" snap.stokehold.*'
matches "users can enter nothing but the sockets' folder" 'run' \
  'for folder in $common/*; do carol test -x $folder && basename $folder; done'
