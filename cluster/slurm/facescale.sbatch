#!/usr/bin/env bash
# Runs a job file on Slurm. This job holds the scheduler, and submits one more for each worker of [cluster.slurm].
#
#   sbatch cluster/slurm/facescale.sbatch JOB.toml [OPTION...]
#
# Activate the environment that has facescale[slurm] first: Slurm passes it on.

#SBATCH --job-name=facescale
#SBATCH --output=facescale-%j.log
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@120

set -u

# Near the time limit, queue again. Slurm then stops this run as it does a pre-empted one, and the next resumes.
trap 'scontrol requeue "$SLURM_JOB_ID"' USR1
# Slurm sends SIGTERM to facescale too, which needs a moment to cancel its workers.
trap : TERM

facescale run "$@" &
driver=$!
while :; do
    wait "$driver"
    status=$?
    kill -0 "$driver" 2>/dev/null || exit "$status"  # a signal also ends `wait`
done
