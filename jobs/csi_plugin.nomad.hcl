# The test CSI plugin, or the proxy with someone else's, in one role. `drainproof.csi.Plugin.run` fills in the variables.

variable "plugin_id" { default = "drainproof" }
variable "role" { default = "monolith" }
variable "job_type" { default = "system" }
variable "count" { default = 1 }
variable "python" { default = "python3" }
variable "storage" { default = "/srv/drainproof" }
variable "program" { default = "csi_plugin" }
variable "arguments" {
  type    = list(string)
  default = ["link"]
}

locals {
  if_service = var.job_type == "service" ? [true] : []
}

job "csi-plugin" {
  datacenters = ["dc1"]
  type        = var.job_type

  group "plugin" {
    count = var.count

    dynamic "constraint" {
      for_each = local.if_service
      content {
        operator = "distinct_hosts"
        value    = "true"
      }
    }

    update {
      max_parallel     = 32
      min_healthy_time = "0s"
    }

    dynamic "migrate" {
      for_each = local.if_service
      content {
        min_healthy_time = "0s"
      }
    }

    task "plugin" {
      driver = "drainproof"

      config {
        command = var.python
        args    = concat(["-P", "-m", "drainproof.programs.${var.program}", var.role, var.storage], var.arguments)
      }

      env {
        NODE_ID = "${node.unique.id}"
      }

      csi_plugin {
        id        = var.plugin_id
        type      = var.role
        mount_dir = "/csi"

        # The plugin has no root of its own, and this path must be the same on every node.
        stage_publish_base_dir = "/proc/self/cwd/local/csi"
      }

      dynamic "logs" {
        for_each = var.program == "csi_proxy" ? [true] : []
        content {
          max_files = 1
        }
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
