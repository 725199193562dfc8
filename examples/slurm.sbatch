#!/usr/bin/env bash
# One sweep on a Ray cluster that lives as long as this Slurm job. This example has not been run.
# Submit the job again to resume. The sweep, the store and your home must be on a shared file system.
#SBATCH --nodes=2 --ntasks-per-node=1 --cpus-per-task=8 --gpus-per-task=1 --time=24:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail

ray get-auth-token --generate >/dev/null    # all nodes read it from ~/.ray
head=$(hostname)
node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus=1)
srun --nodes=1 --ntasks=1 --nodelist="$head" "${node[@]}" --head --port=6379 --disable-usage-stats &
until ray status --address="$head:6379" &>/dev/null; do sleep 5; done
others=$((SLURM_JOB_NUM_NODES - 1))
srun --nodes=$others --ntasks=$others --exclude="$head" "${node[@]}" --address="$head:6379" &

exec simtune run my.yaml --address "$head:6379" --home "$HOME/simtune-store" --set resources.gpu=1
