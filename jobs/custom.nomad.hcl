# A job of any shape. `groups` and `tasks` map names to the settings that differ from the defaults in
# `locals`; every group has every task. A task runs its `prepare` line, idles for `seconds`, and when it is
# told to stop runs its `last_words` and takes `stop_seconds` to exit.

variable "type" { default = "service" }
variable "priority" { default = 50 }
variable "release" { default = 1 }
variable "groups" { default = null }
variable "tasks" { default = null }

locals {
  groups = [for given in [var.groups, { app = {} }] : given if given != null][0]
  tasks  = [for given in [var.tasks, { app = {} }] : given if given != null][0]

  group = {
    count          = 1, max_parallel = 1, min_healthy_time = "0s", canary = 0, shutdown_delay = "0s"
    services       = 0, migrate_disk = false, sticky = false, distinct_hosts = false
    update_healthy = "0s", restarts = 0, restart_delay = "1s"
  }
  task = {
    prepare = ":", last_words = ":", seconds = 3600, exit_code = 0, stop_seconds = 0, services = 0, suffix = ""
    hook    = "", sidecar = false, leader = false, shutdown_delay = "0s", kill_timeout = "20s", kill_signal = "SIGTERM"
  }
}

job "custom" {
  datacenters = ["dc1"]
  type        = var.type
  priority    = var.priority

  dynamic "group" {
    for_each = { for name, given in local.groups : name => merge(local.group, given) }
    labels   = [group.key]

    content {
      count          = group.value.count
      shutdown_delay = group.value.shutdown_delay

      dynamic "constraint" {
        for_each = group.value.distinct_hosts ? [1] : []
        content {
          operator = "distinct_hosts"
          value    = "true"
        }
      }

      dynamic "update" {
        for_each = var.type == "service" || var.type == "system" ? [1] : []
        content {
          max_parallel     = 32
          canary           = group.value.canary
          min_healthy_time = group.value.update_healthy
        }
      }

      dynamic "migrate" {
        for_each = var.type == "service" ? [1] : []
        content {
          max_parallel     = group.value.max_parallel
          min_healthy_time = group.value.min_healthy_time
        }
      }

      dynamic "reschedule" {
        for_each = var.type == "service" || var.type == "batch" ? [1] : []
        content {
          attempts       = 1
          interval       = "1h"
          delay          = "5s"
          delay_function = "constant"
          unlimited      = false
        }
      }

      restart {
        attempts = group.value.restarts
        delay    = group.value.restart_delay
        mode     = "fail"
      }

      ephemeral_disk {
        migrate = group.value.migrate_disk
        sticky  = group.value.sticky
      }

      dynamic "service" {
        for_each = range(group.value.services)
        content {
          name     = "group-${service.value}"
          provider = "nomad"
        }
      }

      dynamic "task" {
        for_each = { for name, given in local.tasks : name => merge(local.task, given) }
        labels   = [task.key]

        content {
          driver         = "raw_exec"
          leader         = task.value.leader
          shutdown_delay = task.value.shutdown_delay
          kill_timeout   = task.value.kill_timeout
          kill_signal    = task.value.kill_signal

          dynamic "lifecycle" {
            for_each = task.value.hook == "" ? [] : [1]
            content {
              hook    = task.value.hook
              sidecar = task.value.sidecar
            }
          }

          dynamic "service" {
            for_each = range(task.value.services)
            content {
              name     = "${task.key}-${service.value}${task.value.suffix}"
              provider = "nomad"
            }
          }

          config {
            command = "/bin/sh"
            args = ["-c", <<-SH
              eval "$DRAINPROOF_TASK"
              stop() { note signal "$1"; ${task.value.last_words}; sleep ${task.value.stop_seconds} >&- 2>&-; note exit; exit 0; }
              for name in TERM INT USR1; do trap "stop SIG$name" $name; done
              note start
              note release ${var.release}
              ${task.value.prepare}
              note prepared
              work ${task.value.seconds}
              note exit
              exit ${task.value.exit_code}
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
}
