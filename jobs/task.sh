# What the bundled jobs' scripts share. Each begins with: eval "$DRAINPROOF_TASK"
note() { eval "$DRAINPROOF_NOTE"; }

# Notes its start. At a signal it takes so many seconds, if any are given, and exits.
begin() {
  stop_seconds=$1
  trap 'note signal; [ -z "$stop_seconds" ] || sleep "$stop_seconds"; note exit; exit 0' TERM INT
  note start
}

# A signal ends `wait` at once. Nomad would not see the exit while `sleep` held the task's output open.
work() { sleep "$1" >&- 2>&- & wait $!; }

idle() { while :; do work 3600; done; }
