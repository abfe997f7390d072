# A periodic or parameterized batch job. Each child works for `seconds`.

variable "kind" { default = "periodic" }
variable "seconds" { default = 3 }

job "parent" {
  datacenters = ["dc1"]
  type        = "batch"

  dynamic "periodic" {
    for_each = var.kind == "periodic" ? [1] : []
    content {
      cron = "0 0 29 2 *" # launched by hand
    }
  }

  dynamic "parameterized" {
    for_each = var.kind == "parameterized" ? [1] : []
    content {}
  }

  group "work" {
    task "work" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin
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
