# A service with CSI volumes. On each it copies `data` to `read-by-ALLOCATION`, and then adds a line to
# `data` as it starts and another as it exits, `stop_seconds` after it is told to. As a reader it only waits.

variable "volumes" {
  type    = list(string)
  default = ["data"]
}
variable "access_mode" { default = "single-node-writer" }
variable "per_alloc" { default = false }
variable "namespace" { default = "default" }
variable "driver" { default = "exec" }
variable "stop_seconds" { default = 0 }
variable "shutdown_delay" { default = "0s" }
variable "kill_timeout" { default = "20s" }
variable "journal" { default = "0/journal" } # on the first volume

variable "prefers" {
  description = "The ids of the nodes on which it would rather run"
  type        = list(string)
  default     = []
}

locals {
  reader = var.access_mode == "single-node-reader-only"
}

job "csi-writer" {
  namespace   = var.namespace
  datacenters = ["dc1"]

  dynamic "affinity" {
    for_each = var.prefers
    iterator = preferred
    content {
      attribute = "${node.unique.id}"
      value     = preferred.value
      weight    = 100
    }
  }

  group "app" {
    update {
      min_healthy_time = "0s"
    }

    migrate {
      min_healthy_time = "0s"
    }

    dynamic "volume" {
      for_each = var.volumes
      labels   = [volume.value]
      content {
        type            = "csi"
        source          = volume.value
        access_mode     = var.access_mode
        attachment_mode = "file-system"
        read_only       = local.reader
        per_alloc       = var.per_alloc
      }
    }

    task "app" {
      driver         = var.driver
      shutdown_delay = var.shutdown_delay
      kill_timeout   = var.kill_timeout

      dynamic "volume_mount" {
        for_each = var.volumes
        content {
          volume      = volume_mount.value
          destination = "/volumes/${volume_mount.key}"
        }
      }

      env {
        JOURNAL = var.journal
      }

      config {
        command = "/bin/sh"
        args = ["-c", <<-SH
          PATH=$PATH:/bin
          cd "$NOMAD_TASK_DIR/../volumes" || exit 1
          if ${local.reader}; then trap 'exit 0' TERM INT; sleep 3600 >&- 2>&- & wait $!; exit; fi
          note() { echo "$(date +%s.%N) $NOMAD_ALLOC_ID $NOMAD_TASK_NAME $*" >>"$JOURNAL"; }
          write() { for volume in *; do echo "$NOMAD_ALLOC_ID $1" >>"$volume/data" || { note exit; exit 1; }; done; }
          trap 'note signal; sleep ${var.stop_seconds}; write closed; note exit; exit 0' TERM INT
          note start
          for volume in *; do
            : >>"$volume/data"
            while read -r line; do echo "$line"; done <"$volume/data" >"$volume/read-by-$NOMAD_ALLOC_ID"
          done
          write opened
          while :; do sleep 3600 >&- 2>&- & wait $!; done
        SH
        ]
      }

      resources {
        cpu    = 20
        memory = 128 # exec starts a task from within Nomad, and a -race build needs that much
      }
    }
  }
}
