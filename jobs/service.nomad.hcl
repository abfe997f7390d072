# A service that runs until it is told to stop, and then takes `stop_seconds` to exit.

variable "count" { default = 1 }
variable "max_parallel" { default = 1 }
variable "min_healthy_time" { default = "0s" }
variable "stop_seconds" { default = 0 }
variable "shutdown_delay" { default = "0s" }
variable "kill_timeout" { default = "20s" }
variable "namespace" { default = "default" }

job "service" {
  datacenters = ["dc1"]
  namespace   = var.namespace

  group "app" {
    count = var.count

    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = var.max_parallel
      min_healthy_time = var.min_healthy_time
    }

    task "app" {
      driver         = "raw_exec"
      shutdown_delay = var.shutdown_delay
      kill_timeout   = var.kill_timeout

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
  }
}
