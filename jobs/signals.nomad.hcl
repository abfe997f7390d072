# A service that notes which signal stopped it.

variable "kill_signal" { default = "SIGTERM" }

job "signals" {
  datacenters = ["dc1"]

  group "app" {
    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = 1
      min_healthy_time = "0s"
    }

    task "app" {
      driver      = "raw_exec"
      kill_signal = var.kill_signal

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          for name in INT TERM HUP USR1; do trap "note signal SIG$name; note exit; exit 0" $name; done
          note start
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
