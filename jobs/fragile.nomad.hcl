# A service that crashes on the node named `crashes_on`, and never gets healthy on `hangs_on`.

variable "count" { default = 1 }
variable "crashes_on" { default = "none" }
variable "hangs_on" { default = "none" }
variable "healthy_deadline" { default = "1m" }
variable "reschedule_attempts" { default = 0 }

job "fragile" {
  datacenters = ["dc1"]

  group "app" {
    count = var.count

    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = 1
      min_healthy_time = "500ms"
      healthy_deadline = var.healthy_deadline
    }

    restart {
      attempts = 10
      delay    = "1m"
    }

    reschedule {
      attempts  = var.reschedule_attempts
      interval  = "1h"
      delay     = "5s"
      unlimited = false
    }

    task "setup" {
      driver = "raw_exec"

      lifecycle {
        hook = "prestart"
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          [ "${node.unique.name}" = "${var.hangs_on}" ] || exit 0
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

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          [ "${node.unique.name}" = "${var.crashes_on}" ] && exit 1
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
