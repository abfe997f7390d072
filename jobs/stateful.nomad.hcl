# A service that writes 3 MB of random, nested files into a folder named after its allocation.

variable "migrate" { default = true }
variable "sticky" { default = true }

job "stateful" {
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
      migrate = var.migrate
      sticky  = var.sticky
      size    = 120
    }

    task "app" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin
          mine="$NOMAD_ALLOC_DIR/data/$NOMAD_ALLOC_ID"
          mkdir -p "$mine/nested/deeper"
          head -c 3000000 /dev/urandom >"$mine/nested/deeper/large"
          head -c 100 /dev/urandom >"$mine/nested/small file"
          : >"$mine/empty"
          note written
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
