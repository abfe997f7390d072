# A service that hands its workload identity over in `alloc/data/identity`. Needs Nomad 1.5.

job "identity" {
  datacenters = ["dc1"]

  group "app" {
    update {
      min_healthy_time = "0s"
    }

    migrate {
      min_healthy_time = "0s"
    }

    task "app" {
      driver = "raw_exec"

      identity {
        env = true
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          eval "$DRAINPROOF_TASK"
          begin
          printf %s "$NOMAD_TOKEN" >"$NOMAD_ALLOC_DIR/data/identity"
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
