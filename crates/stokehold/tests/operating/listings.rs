//! `squeue` asks for less of each job where its format allows.

use crate::cluster::Cluster;

const FIELDS: &str = "%i|%A|%F|%K|%j|%u|%U|%P|%T|%t|%r|%R|%N|%D|%C|%Q|%p|%V|%l";

#[test]
fn a_brief_listing_shows_what_a_full_one_does_in_the_same_order() {
    let cluster = Cluster::start(&["--nodes", "2", "--cpus", "2"]);
    cluster.sh("scontrol create PartitionName=other Nodes=ALL; sbatch -N2 --exclusive --wrap 'sleep 600'");
    cluster.await_output("squeue -ho %t", "R");
    cluster.sh("sbatch -H -J held --wrap :; sbatch -N2 -n3 -t 5 --wrap :; sbatch -a 1-3 --wrap :
        sbatch -p batch,other --nice=5 --wrap :; sbatch -d afterok:1 --wrap :; sbatch -b now+1hour --wrap :");
    for options in ["", "-r", "-P", "-S -j,D", "-t PD", "-p other", "-j 3,4"] {
        let brief = cluster.sh(&format!("squeue -h {options} -o '{FIELDS}'"));
        let full = cluster.sh(&format!("squeue -h {options} -o '{FIELDS}#%Z' | cut -d# -f1"));
        assert!(brief.contains("PENDING"), "{options}");
        assert_eq!(brief, full, "{options}");
    }
    assert_eq!(cluster.sh("squeue -h -j 3 -o '%M %D %C %l %r'"), "0:00 2 3 5:00 Resources");
}
