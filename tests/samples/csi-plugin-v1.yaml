version: 1
command: [/bin/sh, -c, "exec $HERE/plugin --endpoint $CSI_ENDPOINT --mode $ROLE"]
roles: [node, controller]
env:
  REGION: north
  DEBUG: true
secret_env: [STORAGE_KEY]
volume:
  access_modes: [single-node-writer, multi-node-multi-writer]
  capacity_min: 1.5GiB
  capacity_max: 2GB
  mount_options:
    fs_type: ext4
    mount_flags: [noatime]
  parameters:
    replicaCount: 2
  context:
    share: /exports/${NAME}
  secrets:
    userKey: ${STORAGE_KEY}
  create_command: [/bin/echo, "${NAME}"]
  delete_command: [/bin/true]
