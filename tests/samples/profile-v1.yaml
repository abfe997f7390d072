version: 1
servers: 3
clients: 4
dev: false
acl: true
tls: true
drivers: [raw_exec, exec]
server_config:
  server: {num_schedulers: 2}
client_config:
  client: {max_kill_timeout: 45s}
