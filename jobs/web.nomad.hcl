# An HTTP server in service discovery. With `checked` (Nomad 1.4 and later) it has two health
# checks, of which one fails for as long as the file `sick_while` exists.

variable "count" { default = 3 }
variable "level" { default = "group" } # of the service: group or task
variable "provider" { default = "nomad" }
variable "python" { default = "python3" }
variable "checked" { default = false }
variable "sick_while" { default = "" }
variable "min_healthy_time" { default = "1s" }
variable "healthy_deadline" { default = "5m" }
variable "health_check" { default = "checks" }
variable "shutdown_delay" { default = "1s" }

job "web" {
  datacenters = ["dc1"]

  group "app" {
    count          = var.count
    shutdown_delay = var.shutdown_delay

    update {
      min_healthy_time = "0s"
    }

    migrate {
      min_healthy_time = var.min_healthy_time
      healthy_deadline = var.healthy_deadline
      health_check     = var.health_check
    }

    network {
      port "http" {}
    }

    dynamic "service" {
      for_each = var.level == "group" ? [1] : []
      content {
        name     = "web"
        provider = var.provider
        port     = "http"

        dynamic "check" {
          for_each = var.checked ? ["/", "/health"] : []
          content {
            name     = "at ${check.value}"
            type     = "http"
            path     = check.value
            interval = "1s"
            timeout  = "1s"
          }
        }
      }
    }

    task "app" {
      driver = "raw_exec"

      dynamic "service" {
        for_each = var.level == "task" ? [1] : []
        content {
          name     = "web"
          provider = var.provider
          port     = "http"

          dynamic "check" {
            for_each = var.checked ? ["/", "/health"] : []
            content {
              name     = "at ${check.value}"
              type     = "http"
              path     = check.value
              interval = "1s"
              timeout  = "1s"
            }
          }
        }
      }

      env {
        SICK_WHILE = var.sick_while
      }

      config {
        command = var.python
        args = ["-I", "-S", "-c", <<-PYTHON
          import os, signal, socket

          def stop(*_):
              os.system('set -- signal; eval "$DRAINPROOF_NOTE"')
              os._exit(0)

          signal.signal(signal.SIGINT, stop)
          signal.signal(signal.SIGTERM, stop)
          server = socket.create_server((os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"])))
          while True:
              with server.accept()[0] as client:
                  sick = b"/health" in client.recv(4096) and os.path.exists(os.environ["SICK_WHILE"])
                  client.sendall(b"HTTP/1.0 503 Sick\r\n\r\n" if sick else b"HTTP/1.0 200 OK\r\n\r\n")
        PYTHON
        ]
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
