# A system job with two groups: `common` runs on every node, `special` only on the one named `special_on`.

variable "special_on" { default = "none" }

job "system-groups" {
  datacenters = ["dc1"]
  type        = "system"

  dynamic "group" {
    for_each = { common = ".", special = "^${var.special_on}$" }
    labels   = [group.key]

    content {
      constraint {
        attribute = "${node.unique.name}"
        operator  = "regexp"
        value     = group.value
      }

      update {
        max_parallel     = 32
        min_healthy_time = "0s"
      }

      task "agent" {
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
