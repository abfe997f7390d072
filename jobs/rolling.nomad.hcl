# A service that is updated by changing `release`, with or without canaries.

variable "count" { default = 2 }
variable "release" { default = 1 }
variable "canary" { default = 0 }
variable "min_healthy_time" { default = "0s" }

job "rolling" {
  datacenters = ["dc1"]

  group "app" {
    count = var.count

    update {
      max_parallel     = 1
      canary           = var.canary
      auto_promote     = var.canary > 0
      min_healthy_time = var.min_healthy_time
    }

    migrate {
      min_healthy_time = "0s"
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          [ "$DRAINPROOF_JOURNAL" ] || DRAINPROOF_JOURNAL=$NOMAD_ALLOC_DIR/journal
          note() { echo "$(date +%s.%N) $NOMAD_ALLOC_ID $NOMAD_TASK_NAME $*" >>"$DRAINPROOF_JOURNAL"; }
          trap 'note signal; note exit; exit 0' TERM INT
          note start
          note release ${var.release}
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
