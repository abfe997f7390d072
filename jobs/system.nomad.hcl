# A system job: one allocation on every node.

variable "stop_seconds" { default = 0 }
variable "kill_timeout" { default = "20s" }

job "system" {
  datacenters = ["dc1"]
  type        = "system"

  group "agent" {
    update {
      max_parallel     = 32
      min_healthy_time = "0s"
    }

    task "agent" {
      driver       = "raw_exec"
      kill_timeout = var.kill_timeout

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin ${var.stop_seconds}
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
