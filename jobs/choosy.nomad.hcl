# A service that asks for `cpu`, and has a `distinct_hosts` constraint with that value if one is given.
# SIGUSR1 makes its task fail. It is never restarted, and is rescheduled once, after 5 s.

variable "count" { default = 1 }
variable "cpu" { default = 20 }
variable "distinct_hosts" { default = "" }
variable "driver" { default = "raw_exec" }
variable "priority" { default = 50 }
variable "stop_seconds" { default = 0 }

job "choosy" {
  datacenters = ["dc1"]
  priority    = var.priority

  group "app" {
    count = var.count

    dynamic "constraint" {
      for_each = var.distinct_hosts == "" ? [] : [1]
      content {
        operator = "distinct_hosts"
        value    = var.distinct_hosts
      }
    }

    update {
      min_healthy_time = "0s"
    }

    migrate {
      min_healthy_time = "0s"
    }

    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts       = 1
      interval       = "1h"
      delay          = "5s"
      delay_function = "constant"
      unlimited      = false
    }

    task "app" {
      driver       = var.driver
      kill_timeout = "20s"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          trap 'note exit; exit 1' USR1
          begin ${var.stop_seconds}
          idle
        SH
        ]
      }

      resources {
        cpu    = var.cpu
        memory = 128 # exec starts a task from within Nomad, and a -race build needs that much
      }
    }
  }
}
