"""Nomad's timers, in seconds, and how long it may take over what it does at once."""

# The drainer decides, and commits this much later. nomad/drainer/drainer.go: BatchUpdateInterval
BATCH = 1.0
# A deadline waits for others this close behind it. nomad/drainer/drainer.go: NodeDeadlineCoalesceWindow
MERGE = 5.0
# A client gathers its news for so long. client/client.go: allocSyncIntv
CLIENT_SYNC = 0.2
# By default a client is missed within so long. nomad/config.go: MinHeartbeatTTL, HeartbeatGrace
MISSED = 30.0
# The longest pause between a client's tries to claim a volume. client/allocrunner/csi_hook.go
CLAIM_RETRY = 60.0
# And to ask about the allocation that a replacement waits for. client/allocwatcher: getRemoteRetryIntv
WATCH_RETRY = 60.0
# An evaluation stays with a scheduler that has died for so long. nomad/config.go: EvalNackTimeout
EVALUATION_HELD = 60.0
# A client gives up on a call to a CSI plugin. client/csi_endpoint.go: CSIPluginRequestTimeout
CSI_CALL = 120.0

# Where a job or a client sets none.
KILL_TIMEOUT = 5.0  # nomad/structs/structs.go: DefaultKillTimeout
MAX_KILL_TIMEOUT = 30.0  # command/agent/config.go: DefaultConfig
HEALTHY_DEADLINE = 300.0  # nomad/structs/structs.go: DefaultMigrateStrategy
RESCHEDULE_DELAY = 30.0  # nomad/structs/structs.go: DefaultServiceJobReschedulePolicy

# The rest are bounds that we set. Past one of them, Nomad is stuck.

# The drainer may be busy with one batch before it commits the next, and then the scheduler acts.
SOON = 2 * BATCH + 2.0
# From the request for a collection to its last deletion, on a busy machine.
COLLECTING = 1.5
# For a blocked evaluation to be woken, processed and applied.
UNBLOCKED = 5.0
# A new client spares Consul's services that it does not know for a minute, and looks again every 30 s.
# command/agent/consul/service_client.go: deregisterProbationPeriod, defaultPeriodicInterval
CONSUL_SWEEP = 95.0
# For a client to hear of a stop, and for a kill to take effect and be seen.
CLIENT_ACTS = 4.0
# For a client to prepare an allocation or clear it away, and to report that.
TAKEN_UP = 15.0
