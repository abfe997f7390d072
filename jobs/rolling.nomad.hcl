# A service that is updated by changing `release`, with or without canaries. On the node named
# `hangs_on`, its allocations from the index `hangs_from` up never get healthy.

variable "count" { default = 2 }
variable "release" { default = 1 }
variable "canary" { default = 0 }
variable "min_healthy_time" { default = "0s" }
variable "hangs_on" { default = "" }
variable "hangs_from" { default = 0 }

job "rolling" {
  datacenters = ["dc1"]

  group "app" {
    count = var.count

    update {
      max_parallel     = 1
      canary           = var.canary
      auto_promote     = var.canary > 0
      min_healthy_time = var.min_healthy_time
    }

    migrate {
      min_healthy_time = "0s"
    }

    dynamic "task" {
      for_each = var.hangs_on == "" ? [] : [1]
      labels   = ["setup"]
      content {
        driver = "raw_exec"

        lifecycle {
          hook = "prestart"
        }

        config {
          command = "/bin/sh"
          args = ["-c", <<-SH
            eval "$DRAINPROOF_TASK"
            [ "${node.unique.name}" = "${var.hangs_on}" ] && [ "$NOMAD_ALLOC_INDEX" -ge ${var.hangs_from} ] || exit 0
            trap 'exit 0' TERM INT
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

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin
          note release ${var.release}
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
