#!/usr/bin/env bash
# Starts one worker on each of several nodes. Arguments go to tune-worker, which is found on $PATH:
#
#   sbatch --array=1-20 --constraint=NAME deploy/workers.sbatch \
#     --server HOST:7070 --tls-ca keys/server.crt --token-file keys/worker.token

#SBATCH --job-name=tune-worker
#SBATCH --array=1-4
#SBATCH --nodes=1
#SBATCH --time=04:00:00
#SBATCH --requeue
# Another job on the node would disturb the times.
#SBATCH --exclusive
# A minute before the time limit, the worker finishes its job and leaves.
#SBATCH --signal=B:TERM@60

exec tune-worker "$@"
