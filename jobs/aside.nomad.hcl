# The smallest of services, which a twist runs beside a scenario's jobs. With a `node_id` it fits nowhere else.

variable "count" { default = 1 }
variable "max_parallel" { default = 1 }
variable "namespace" { default = "default" }
variable "node_id" { default = "" }

job "aside" {
  datacenters = ["dc1"]
  namespace   = var.namespace

  dynamic "constraint" {
    for_each = var.node_id == "" ? [] : [1]
    content {
      attribute = "${node.unique.id}"
      value     = var.node_id
    }
  }

  group "app" {
    count = var.count

    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = var.max_parallel
      min_healthy_time = "0s"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin
          idle
        SH
        ]
      }

      resources {
        cpu    = 1
        memory = 10
      }
    }
  }
}
