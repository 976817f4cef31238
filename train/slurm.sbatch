#!/usr/bin/env bash
# One run over several nodes. Not run on a cluster by this project; see docs/clusters.md.
#
#   sbatch train/slurm.sbatch configs/vllm.yaml runs/big [--set key=value]...
#
# Submit it from the checkout, with the environment active and the run folder on a shared file system.
# Submit it again, or let Slurm requeue it, to go on from the last checkpoint.
#SBATCH --job-name=silr
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@300
set -euo pipefail

# The launcher kills its workers this many seconds after the signal above, by when they must have saved.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-280}

config=${1:?give a configuration} out=${2:?give a run folder}
gpus=${SLURM_GPUS_PER_NODE##*:}
head_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# The inner shell runs on each node, where SLURM_NODEID differs.
srun --kill-on-bad-exit=0 bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
  --config_file "${ACCELERATE_CONFIG:-configs/accelerate/ddp.yaml}" \
  --num_machines "$SLURM_NNODES" --num_processes "$((SLURM_NNODES * gpus))" \
  --main_process_ip "$head_node" --main_process_port "$((20000 + SLURM_JOB_ID % 10000))" \
  train/train.py "$config" --out "$out" --resume "${@:3}"
