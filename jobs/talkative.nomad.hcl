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
          note() { eval "$DRAINPROOF_NOTE"; }
          trap 'note signal; note exit; exit 0' TERM INT
          note start
          echo "release ${var.release}"
          while :; do sleep 3600 >&- 2>&- & wait $!; done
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
