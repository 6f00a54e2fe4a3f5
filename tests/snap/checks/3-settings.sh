# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Settings. One job runs from here to the end of the refreshes, and must notice none of it.

survivor=$(submit --gpus=1 -o survivor.out \
  --wrap 'sh opens; until [ -e finish ]; do sleep 1; done; sh opens; srun sh opens; exit 7')
becomes "a long job starts, opens its own GPU and is refused the other" 'opens 0' 'cat /scratch/survivor.out'

setting() { "${@:2}" stokehold config | grep "^$1 " | xargs; }
matches "a bad key fails the hook, with the nearest" '*no setting `clustr-name`; the nearest is `cluster-name`*' \
  'snap set stokehold clustr-name=x'
matches "a bad value fails the hook, with the nearest" '*snap.mode: `al` is not a role*the nearest is `all`*' \
  'snap set stokehold snap.mode=al'
matches "snapd keeps the old value" 'all' 'snap get stokehold snap.mode'

echo 'compute: {features: [first], weight: 5}' >"$common/config.d/10-first.yaml"
echo 'compute.features: second' >"$common/config.d/20-second.yaml"
matches "the doctor notices files that have not been applied" '*config.d has changed*' 'stokehold doctor'
read -r controller dbd gateway compute < <(pids)
must snap set stokehold compute.weight=9
becomes "the last file wins, and snap set wins over the files" 'second 9' 'sinfo -h -o "%f %w"'
matches "only the service that it concerns was restarted" "$controller $dbd $gateway !($compute)" pids
matches "stokehold config says where each value came from, to any user" \
  "compute.features second $common/config.d/20-second.yaml;compute.weight 9 snap set;log-level info default;" \
  'for key in compute.features compute.weight log-level; do setting $key carol; done | tr "\n" ";"'

must snap set stokehold partitions.batch.nodes=all partitions.debug.max-time=30 'controller.licenses=["matlab:2"]'
becomes "snap set reaches partitions" 'batch[*] infinite debug 30:00' 'sinfo -h -o "%P %l" | xargs'

echo 'compute.cpsu: 1' >"$common/config.d/30-slip.yaml"
matches "the doctor names a slip in a file" '*30-slip.yaml*the nearest is `compute.cpus`*' 'stokehold doctor'
must snap restart stokehold
becomes "services restart in spite of it, with their last good settings" 'snapvm mix second' 'sinfo -h -p batch -o "%N %t %f"'
rm "$common/config.d/30-slip.yaml"
