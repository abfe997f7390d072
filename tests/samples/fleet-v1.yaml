version: 1
nodes:
  - name: web
    count: 2
    cpu: 4000
    memory: 8192
    node_class: web
    meta: {rack: a, public: true}
  - name: db
    cpu: 8000
    memory: 32768
    host_volumes: [pgdata]
