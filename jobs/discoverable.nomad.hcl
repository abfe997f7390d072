# A service in service discovery. It and its `shutdown_delay` are both at `level`: group or task.

variable "level" { default = "group" }
variable "provider" { default = "nomad" }
variable "shutdown_delay" { default = "0s" }

job "discoverable" {
  datacenters = ["dc1"]

  group "app" {
    shutdown_delay = var.level == "group" ? var.shutdown_delay : "0s"

    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = 1
      min_healthy_time = "0s"
    }

    dynamic "service" {
      for_each = var.level == "group" ? [1] : []
      content {
        name     = "discoverable"
        provider = var.provider
      }
    }

    task "app" {
      driver         = "raw_exec"
      shutdown_delay = var.level == "task" ? var.shutdown_delay : "0s"

      dynamic "service" {
        for_each = var.level == "task" ? [1] : []
        content {
          name     = "discoverable"
          provider = var.provider
        }
      }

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
        cpu    = 20
        memory = 32
      }
    }
  }
}
