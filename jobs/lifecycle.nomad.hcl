# A main task with a prestart task, a sidecar and a poststop task around it.
# The main task fails by itself after `fails_after` seconds.

variable "fails_after" { default = 3600 }
variable "poststop_seconds" { default = 1 }

job "lifecycle" {
  datacenters = ["dc1"]

  group "app" {
    update {
      min_healthy_time = "0s"
    }

    migrate {
      max_parallel     = 1
      min_healthy_time = "0s"
    }

    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    task "prestart" {
      driver = "raw_exec"

      lifecycle {
        hook = "prestart"
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          note start
          note exit
        SH
        ]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }

    task "sidecar" {
      driver = "raw_exec"

      lifecycle {
        hook    = "prestart"
        sidecar = true
      }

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

    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin 1
          work ${var.fails_after}
          note exit
          exit 1
        SH
        ]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }

    task "poststop" {
      driver = "raw_exec"

      lifecycle {
        hook = "poststop"
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          note start
          sleep ${var.poststop_seconds}
          note exit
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
