# A service or system job in a node pool, with a sticky or migrating disk if asked. Needs Nomad 1.6.

variable "pool" { default = "default" }
variable "type" { default = "service" }
variable "namespace" { default = "default" }
variable "migrate" { default = false }
variable "sticky" { default = false }

job "pooled" {
  datacenters = ["dc1"]
  node_pool   = var.pool
  type        = var.type
  namespace   = var.namespace

  group "app" {
    update {
      min_healthy_time = "0s"
    }

    dynamic "migrate" {
      for_each = var.type == "service" ? [1] : []
      content {
        max_parallel     = 1
        min_healthy_time = "0s"
      }
    }

    ephemeral_disk {
      migrate = var.migrate
      sticky  = var.sticky
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin
          : >"$NOMAD_ALLOC_DIR/data/$NOMAD_ALLOC_ID"
          idle
        SH
        ]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
