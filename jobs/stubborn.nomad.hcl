# A task that ignores its stop signal, and says that it is alive until it is killed.

variable "type" { default = "service" }
variable "kill_timeout" { default = "3s" }

job "stubborn" {
  datacenters = ["dc1"]
  type        = var.type

  group "app" {
    dynamic "update" {
      for_each = var.type == "service" ? [1] : []
      content {
        min_healthy_time = "0s"
      }
    }

    dynamic "migrate" {
      for_each = var.type == "service" ? [1] : []
      content {
        min_healthy_time = "0s"
      }
    }

    task "app" {
      driver       = "raw_exec"
      kill_timeout = var.kill_timeout

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          trap 'note signal; while :; do note alive; sleep 0.2; done' TERM INT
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
