# A service with a migrating disk that writes one line to its log.

variable "release" { default = 1 }

job "talkative" {
  datacenters = ["dc1"]

  group "app" {
    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = 1
      min_healthy_time = "0s"
    }

    ephemeral_disk {
      migrate = true
      sticky  = true
    }

    task "app" {
      driver = "raw_exec"

      logs {
        max_files = 1
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin
          echo "release ${var.release}"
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
