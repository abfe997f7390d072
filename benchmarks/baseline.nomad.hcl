# The baseline's one job. Its timers are Nomad's defaults unless a case sets them.

variable "type" { default = "service" }
variable "count" { default = 1 }
variable "min_healthy_time" { default = "10s" }
variable "kill_timeout" { default = "5s" }
variable "migrate_disk" { default = false }
variable "on_signal" { default = "exit 0" }

job "baseline" {
  datacenters = ["dc1"]
  type        = var.type

  group "app" {
    count = var.count

    dynamic "migrate" {
      for_each = var.type == "service" ? [1] : []
      content {
        max_parallel     = 1
        min_healthy_time = var.min_healthy_time
      }
    }

    ephemeral_disk {
      migrate = var.migrate_disk
      sticky  = var.migrate_disk
    }

    task "app" {
      driver       = "raw_exec"
      kill_timeout = var.kill_timeout

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          trap '${var.on_signal}' TERM INT
          echo "$NOMAD_ALLOC_ID" >>"$NOMAD_ALLOC_DIR/data/writers"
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
