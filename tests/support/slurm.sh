#!/bin/bash
# For tests inside testnet to source.

# start_slurm FOLDER: runs a Slurm of host0 and host1, which ends with the test hosts.
start_slurm() {
  export SLURM_CONF=$1/slurm.conf PATH=$PATH:/usr/sbin
  cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=host0
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$1/munge
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation=$1/state
SlurmdSpoolDir=$1/%n
TmpFS=/var/tmp
SlurmctldPidFile=$1/slurmctld.pid
SlurmdPidFile=$1/%n.pid
SlurmctldLogFile=$1/slurmctld.log
SlurmdLogFile=$1/%n.log
NodeName=host[0-1] CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
END
  echo CgroupPlugin=cgroup/v1 >"$1/cgroup.conf" # Unlike version 2, it needs no mount while unused.
  mkdir "$1"/{state,host0,host1}
  mungekey --create --keyfile "$1/key"
  munged --force --key-file "$1/key" --socket "$1/munge" --pid-file "$1/munged.pid" \
    --log-file "$1/munged.log" --seed-file "$1/seed"
  for host in host0 host1; do testnet on $host mount -t tmpfs tmpfs /var/tmp; done # For PMIx.
  slurmctld
  for host in host0 host1; do testnet on $host slurmd || { cat "$1/$host.log"; return 1; }; done
  until [[ $(sinfo --noheader --format '%D %T') == '2 idle' ]]; do sleep 0.2; done
}
