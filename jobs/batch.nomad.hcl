# Work that ends by itself after `seconds`, as a batch or a sysbatch job.

variable "type" { default = "batch" }
variable "seconds" { default = 3600 }
variable "stop_seconds" { default = 0 }
variable "kill_timeout" { default = "20s" }

job "batch" {
  datacenters = ["dc1"]
  type        = var.type

  group "work" {
    task "work" {
      driver       = "raw_exec"
      kill_timeout = var.kill_timeout

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin ${var.stop_seconds}
          work ${var.seconds}
          note exit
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
