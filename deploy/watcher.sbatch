#!/usr/bin/env bash
# Tunes what builds lack, on whichever workers are idle. Arguments go to tune, which is found on
# $PATH. For one night:
#
#   sbatch --begin=20:00 deploy/watcher.sbatch \
#     --server HOST:7070 --tls-ca keys/server.crt --token-file keys/tune.token
#SBATCH --job-name=tune-watcher
#SBATCH --nodes=1
#SBATCH --time=10:00:00
#SBATCH --requeue
# It compiles the candidates, and measures nothing.
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --signal=B:TERM@60

exec tune --missing --watch --retry "$@"
