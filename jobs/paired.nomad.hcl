# A service with a helper that starts after its main task and stops after it, taking a second to exit.
# If `service_of` is "group" or "helper", that one is in Nomad's service discovery.

variable "stop_seconds" { default = 0 }
variable "helper_cpu" { default = 20 }
variable "service_of" { default = "neither" }
variable "shutdown_delay" { default = "0s" }

job "paired" {
  datacenters = ["dc1"]

  group "app" {
    shutdown_delay = var.shutdown_delay

    update {
      min_healthy_time = "0s"
    }

    migrate {
      min_healthy_time = "0s"
    }

    dynamic "service" {
      for_each = var.service_of == "group" ? [1] : []
      content {
        name     = "paired"
        provider = "nomad"
      }
    }

    task "main" {
      driver       = "raw_exec"
      kill_timeout = "20s"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin ${var.stop_seconds}
          idle
        SH
        ]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }

    task "helper" {
      driver = "raw_exec"

      lifecycle {
        hook    = "poststart"
        sidecar = true
      }

      dynamic "service" {
        for_each = var.service_of == "helper" ? [1] : []
        content {
          name     = "paired"
          provider = "nomad"
        }
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin 1
          idle
        SH
        ]
      }

      resources {
        cpu    = var.helper_cpu
        memory = 32
      }
    }
  }
}
