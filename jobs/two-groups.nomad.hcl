# A service with two groups of two: `slow` migrates with a long wait, `quick` with none.

job "two-groups" {
  datacenters = ["dc1"]

  dynamic "group" {
    for_each = { slow = "2m", quick = "0s" }
    labels   = [group.key]

    content {
      count = 2

      update {
        min_healthy_time = "0s"
      }

      migrate {
        max_parallel     = 1
        min_healthy_time = group.value
      }

      task "app" {
        driver = "raw_exec"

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
    }
  }
}
