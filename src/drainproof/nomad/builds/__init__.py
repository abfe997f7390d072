"""Getting a binary of Nomad or Consul, and reading what a run of it leaves."""
