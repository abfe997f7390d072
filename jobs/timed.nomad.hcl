# Batch work that Nomad ends after `limit`, and that then takes `stop_seconds` to exit. Needs Nomad 2.0.3.

variable "limit" { default = "3s" }
variable "stop_seconds" { default = 0 }

job "timed" {
  datacenters = ["dc1"]
  type        = "batch"

  group "work" {
    max_run_duration = var.limit

    task "work" {
      driver       = "raw_exec"
      kill_timeout = "20s"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin ${var.stop_seconds}
          work 3600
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
