# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# The administrator's tasks under confinement. The prolog and its sudo rules are those of the guide.

denied=$(denials)
from_guide() { sed -n "\\|^\`\`\`.* file=$1\$|,/^\`\`\`\$/p" /share/site-programs.md | sed '1d;$d' | install -D -m "$2" /dev/stdin "$1"; }
from_guide /etc/stokehold/prolog 755
from_guide /etc/stokehold/prepare-node 755
from_guide /etc/sudoers.d/stokehold 440
must useradd --no-create-home --shell /usr/sbin/nologin stokehold-site
must stokehold config set site.prolog=/etc/stokehold/prolog
drops() { awk '$1 == "drop_pagecache" { print $2 }' /proc/vmstat; }
dropped=$(drops)
matches "a prolog makes a scratch folder and drops the caches, through sudo" "carol 700 $((dropped + 1))" \
  'echo $(carol srun --mem=100M sh -c "stat -c \"%U %a\" /local/scratch/\$SLURM_JOB_ID") $(drops)'
must stokehold config unset site.prolog
rm -r /etc/stokehold/prepare-node /local

cat >/var/lib/rules.lua <<'END'
function slurm_job_submit(job) slurm.log_user("not today") return slurm.ERROR end
function slurm_job_modify() return slurm.SUCCESS end
END
must stokehold config set controller.job-submit=@/var/lib/rules.lua
matches "the site's rules refuse a job" '*not today' 'submit --wrap true'
must stokehold config unset controller.job-submit

matches "the CA is replaced" '*the old one is refused*' 'stokehold ca rotate'
matches "and a step runs under the new one" snapvm 'carol srun --mem=100M hostname'
must stokehold config set backup.every=1d
becomes "a backup is made and checked by the schedule" '*snapvm-*.backup' 'ls $common/state/controller/backups'
must stokehold config unset backup.every
matches "confinement denied none of that" '' '[[ $(denials) == "$denied" ]] || denials'
