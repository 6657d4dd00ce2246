#!/usr/bin/env bash
# node.sh FOLDER COMMAND...: run COMMAND beside a real one-node SLURM, then stop that again.
# As root, with Debian's slurmctld, slurmd, slurm-client, munge and iproute2. The node lives in
# FOLDER and in a network namespace that has loopback alone. Its one GPU is only declared.
set -euo pipefail
if [[ -z ${NODE_IS_ISOLATED:-} ]]; then
    NODE_IS_ISOLATED=1 exec unshare --net --uts --mount "$0" "$@"
fi
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # SLURM resolves no name on a host with 127.0.0.1 alone

mkdir -p "$1/state" "$1/spool"
node=$(realpath "$1")
shift
# Seen in this namespace alone. SLURM_CONF would not do: Snakemake's plugin drops it before srun.
mount --bind "$node" /etc/slurm
cat > "$node/slurm.conf" << END
ClusterName=scratch
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$node/munge.socket
StateSaveLocation=$node/state
SlurmdSpoolDir=$node/spool
SlurmctldPidFile=$node/slurmctld.pid
SlurmdPidFile=$node/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=3600
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:1
PartitionName=plain Nodes=localhost Default=YES
PartitionName=accelerated Nodes=localhost
END
echo "Name=gpu File=/dev/zero" > "$node/gres.conf"
(umask 077 && head -c 128 /dev/urandom > "$node/munge.key")

daemons=()
start() {
    "$@" > "$node/$1.log" 2>&1 &
    daemons=("$!" "${daemons[@]}")
}
stop() {
    timeout 10 scancel --user=root 2> /dev/null || true
    for _ in {1..45}; do
        [[ -n $(timeout 5 squeue --noheader 2> /dev/null) ]] && sleep 1 || break
    done
    for daemon in "${daemons[@]}"; do
        kill "$daemon" 2> /dev/null && wait "$daemon" || true
    done
}
trap stop EXIT

start munged --foreground --force --socket="$node/munge.socket" --key-file="$node/munge.key" \
    --pid-file="$node/munged.pid" --seed-file="$node/munged.seed"
sleep 1
start slurmctld -D
start slurmd -D -N localhost
for _ in {1..30}; do
    if [[ $(timeout 5 sinfo --noheader --format=%t --partition=plain 2> /dev/null) == idle ]]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "The node did not come up. Its logs are in $node." >&2
exit 1
