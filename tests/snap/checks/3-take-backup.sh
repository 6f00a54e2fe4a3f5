# shellcheck shell=bash disable=SC2016,SC2034
# A backup to a folder that the strict snap cannot reach, and a restore from it.

denied=$(denials) kept=$(submit -H --wrap true)
matches "a backup is made while the cluster runs" '*accounts*journal*600' \
  'stokehold backup /var/lib/copy && stat -c %a /var/lib/copy'
scancel "$kept"
matches "a restore is refused while the daemons run" '*in use*' 'stokehold restore /var/lib/copy --replace'
must snap stop stokehold.controller stokehold.dbd
matches "it is restored once they are stopped" '*the next job is*' 'stokehold restore /var/lib/copy --replace --as-is'
must snap start stokehold.controller stokehold.dbd
becomes "the queue and the accounts are those of the backup" 'JobHeldUser PENDING|0:0' \
  'echo $(squeue -h -j $kept -o %r) $(outcome $kept)'
scancel "$kept"

# As on a new host, which has a CA of its own.
state=/var/snap/stokehold/common/state
authority=$(sha256sum <$state/controller/authority.pem)
must snap stop stokehold
rm $state/controller/authority.pem
matches "a restore brings the backup's CA and settings" "*config.d/00-restored.yaml*the backup's CA*" \
  'stokehold restore /var/lib/copy --replace --as-is'
matches "the CA is the cluster's own, and its daemons' alone" "$authority _daemon_ _daemon_ 640" \
  'echo "$(sha256sum <$state/controller/authority.pem)" $(stat -c "%U %G %a" $state/controller/authority.pem)'
rm /var/snap/stokehold/common/config.d/00-restored.yaml
must snap start stokehold
becomes "the cluster is back" JobHeldUser 'squeue -h -j $kept -o %r'
scancel "$kept"
matches "confinement denied none of that" '' '[[ $(denials) == "$denied" ]] || denials'
