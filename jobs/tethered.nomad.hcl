# A service that Nomad does not give up on when its client disconnects. Needs Nomad 1.8.

variable "count" { default = 1 }
variable "min_healthy_time" { default = "0s" }

job "tethered" {
  datacenters = ["dc1"]

  group "app" {
    count = var.count

    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = 1
      min_healthy_time = var.min_healthy_time
    }

    disconnect {
      lost_after = "1h"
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
        cpu    = 20
        memory = 32
      }
    }
  }
}
