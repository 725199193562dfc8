# A Ray cluster on machines that you reach by ssh. Put in your addresses, user name and paths.
#
#   ray up cluster.yaml
#   simtune submit my.yaml --home /mnt/shared/simtune --script job.py && ray submit cluster.yaml job.py

cluster_name: simtune

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: me
  ssh_private_key: ~/.ssh/id_cluster    # `ray up` copies it to the head

# Every machine needs exactly the same simtune as the one that you submit from.
# This installs your clone.
file_mounts:
  ~/simtune: ~/simtune
rsync_exclude: ["**/.git", "**/.venv"]
setup_commands:
  - pip install --constraint ~/simtune/constraints.txt ~/simtune

# `ray up` gives Ray's secret token to every node. The nodes refuse any client without it.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
