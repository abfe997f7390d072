# The made-up regressions of docs/reference/accuracy.md, by the part of Nomad that was changed.
# A new batch should not repeat them. Batch 4 is the one whose score is given there.

Drainer:
- change: Only one allocation moves at a time, whatever max_parallel is
  batch: 1
- change: The next allocation moves once a replacement runs, healthy or not
  batch: 1
- change: A job stops being drained once any of its groups has left
  batch: 1
  missed_at_first: true
- change: Of two jobs of one name in two namespaces, only one moves
  batch: 1
- change: The drain does not complete when the last batch work finishes by itself
  batch: 1
- change: Batch work is killed once the services have left
  batch: 1
- change: A CSI plugin that is a service job is moved first
  batch: 1
- change: Ignored system jobs are stopped at the deadline
  batch: 1
- change: A deadline that was lifted still fires
  batch: 1
- change: One node's deadline forces the other draining nodes
  batch: 1
- change: The completion event does not say that the deadline was reached
  batch: 1
- change: Of several nodes that finish together, only one gets its completion event
  batch: 1
- change: A drain completes while an allocation that was told to stop is still shutting down
  batch: 2
- change: One more allocation than max_parallel moves at a time
  batch: 2
- change: System allocations keep running when a node with nothing else on it is drained
  batch: 2
- change: A drain's deadline starts anew after a leader change or a server restart
  batch: 2
  missed_at_first: true
- change: Changing ignore-system on a drain that is under way has no effect on system jobs
  batch: 2
- change: A completed drain's LastDrain.UpdatedAt is in 1970
  batch: 2
  missed_at_first: true
- change: A drain also moves the job's allocations off other nodes that are only ineligible
  batch: 2
- change: A replacement that is marked unhealthy holds up the rest of its group until the deadline
  batch: 3
- change: Shortening or forcing the deadline of a drain under way has no effect; the old deadline holds
  batch: 3
- change: A cancelled drain still gets a "Node drain complete" event when its old deadline passes
  batch: 3
  missed_at_first: true
- change: Running sysbatch work is stopped with the system jobs instead of being given until the deadline
  batch: 3
- change: A node with a CSI plugin that is a service job does not finish draining until the deadline
  batch: 3
- change: Every group of a job is drained with the first group's max_parallel
  batch: 3
- change: An allocation that is pending at the deadline, such as one waiting to restart, stays on the node
  batch: 3
  missed_at_first: true
- change: A CSI plugin run as a service job is migrated at the start of the drain instead of after the other allocations
  batch: 4
  drawn: a reverted fix
  caught_by: rules
- change: Service allocations are not migrated, and the drain does not complete, until the deadline
  batch: 4
  drawn: a random line
  caught_by: rules
- change: The leader crashes (unlock of unlocked mutex) when a drain ends or is set with no deadline
  batch: 4
  drawn: a random line
  caught_by: rules
- change: Of two jobs with the same ID in different namespaces only one is evaluated, and the other's allocation
    is marked for migration but keeps running
  batch: 4
  drawn: thought up
  caught_by: checks and rules
- change: More allocations than max_parallel are migrated at once
  batch: 4
  drawn: a reverted fix
  caught_by: rules
- change: The drain completes and stops everything left as soon as the first allocation has stopped, and does not
    complete when the last one stops
  batch: 4
  drawn: a random line
  caught_by: checks and rules
- change: No service allocation is ever marked for migration and the drain hangs, even past its deadline
  batch: 4
  drawn: a random line
  caught_by: checks and rules
- change: Each migration step, and the stop at a deadline or with -force, comes 5 s late instead of 1 s
  batch: 4
  drawn: a random line
  caught_by: rules
- change: The leader crashes (unlock of unlocked mutex) when a drain deadline fires
  batch: 4
  drawn: a random line
  caught_by: rules
- change: A later drain that involves a job already drained once does not start migrating it until one of its allocations
    changes or the deadline comes
  batch: 4
  drawn: a random line
  caught_by: rules
- change: When exactly one allocation may migrate, none does, and the drain stalls until its deadline
  batch: 4
  drawn: a random line
  caught_by: checks and rules
- change: At the deadline the drain is marked complete but the remaining allocations keep running on the node
  batch: 4
  drawn: a random line
  caught_by: checks and rules
- change: 'Changing -ignore-system on a running drain has no effect: system allocations are stopped or kept as the
    first request said'
  batch: 4
  drawn: thought up
  caught_by: checks
- change: A new leader counts the deadline afresh, so allocations are stopped well after the node's ForceDeadline
  batch: 4
  drawn: thought up
  caught_by: checks
- change: A drain changed to -no-deadline still force-stops its allocations at the old deadline
  batch: 4
  drawn: thought up
  caught_by: checks and rules

Reconciler:
- change: A replacement is not linked to the allocation that it replaces
  batch: 1
- change: Nothing is replaced while a deployment is paused or failed
  batch: 1
- change: A drained canary is never stopped
  batch: 1
- change: Drained batch work is run again at the next evaluation
  batch: 1
- change: A system allocation is stopped early if its job is evaluated
  batch: 1
- change: A sticky or migrating disk insists on the drained node
  batch: 1
- change: A replacement that finds no room is not queued
  batch: 1
- change: An old-version allocation drained during a canary is replaced by the unpromoted version
  batch: 2
- change: A sysbatch allocation keeps running after the drain's deadline
  batch: 2
- change: An extra allocation is placed for each drained one, taking the group above its count
  batch: 2
- change: A move by a drain is recorded as a reschedule and uses up a reschedule attempt
  batch: 2
- change: A system allocation spared by a finished drain is stopped at its job's next evaluation
  batch: 2
- change: Batch work that is stopped at the deadline is started again at once on another node
  batch: 3
- change: A replacement does not keep the drained allocation's name and index, so indexes are duplicated
  batch: 3
- change: A drained allocation that is still shutting down is marked lost when its job is evaluated again
  batch: 3
- change: All of a service's allocations leave the draining node at once, whatever max_parallel is
  batch: 3
- change: An old-version allocation drained during a canary deployment is replaced with the new, unpromoted version
  batch: 4
  drawn: thought up
  caught_by: checks and rules
- change: The replacement allocation starts with an empty disk because it gets no migration token
  batch: 4
  drawn: a reverted fix
  caught_by: checks and rules
- change: A batch allocation stopped at the drain deadline is started again on another node
  batch: 4
  drawn: thought up
  caught_by: rules

Node endpoint:
- change: An updated deadline is counted from the drain's first start
  batch: 1
- change: The event of an updated drain says "set"
  batch: 1
- change: A read-only token may drain
  batch: 1
- change: A system job of all pools does not return to a reopened node
  batch: 1
  missed_at_first: true
- change: A disk's data is lost under ACLs
  batch: 1
- change: Blocked work stays unplaced when a node is made eligible
  batch: 1
  missed_at_first: true
- change: A drain's meta is wiped
  batch: 1
- change: A drained node becomes eligible again when its client restarts
  batch: 2
- change: A node's second drain keeps the first drain's start time and meta in LastDrain
  batch: 2
- change: A drain that is cancelled with keep-ineligible leaves the node eligible
  batch: 2
- change: System jobs do not return to a node that is reopened by disabling its drain
  batch: 2
- change: A drain under way is dropped without completing when its client restarts
  batch: 3
- change: Disabling the drain of a node that has finished draining turns LastDrain from complete to canceled
  batch: 3
- change: Updating a drain under way resets its DrainStrategy.StartedAt to the time of the update
  batch: 3
- change: A system job outside the default namespace does not return to a reopened node
  batch: 3
- change: Making a drained node eligible again creates a node-update evaluation for a sysbatch job that ran on it,
    which runs the job on any eligible node that has no allocation of it
  batch: 4
  drawn: a reverted fix
  caught_by: checks and rules
- change: Every drain request for an existing node fails with 'node not found'
  batch: 4
  drawn: a random line
  caught_by: checks
- change: A token with only node:read can start and cancel drains
  batch: 4
  drawn: thought up
  caught_by: checks
- change: The node's LastDrain is not recorded when a drain starts, completes or is cancelled, so it stays null
  batch: 4
  drawn: a random line
  caught_by: checks and rules
- change: 'The drain silently vanishes when the client registers again: its allocations stay, and LastDrain says
    draining for ever'
  batch: 4
  drawn: thought up
  caught_by: checks and rules
- change: A collection removes a live, drained node, which vanishes from the node list and comes back without its
    LastDrain and events
  batch: 4
  drawn: thought up
  caught_by: a twist
- change: After `node drain -disable` makes the node eligible, blocked jobs stay pending instead of being placed
    on it
  batch: 4
  drawn: a reverted fix
  caught_by: a twist
- change: An updated deadline counts from the start of the drain instead of from the update, so allocations are
    force-stopped early
  batch: 4
  drawn: thought up
  caught_by: checks and rules
- change: Making a drained node eligible again creates and returns a node-update evaluation for each stopped system
    job
  batch: 4
  drawn: a reverted fix
  missed_at_first: true

Allocation runner:
- change: A leader task is stopped together with the others
  batch: 1
- change: A group's shutdown delay that was changed in place is ignored
  batch: 1
- change: A group's shutdown delay is skipped when it has no services
  batch: 1
- change: Checks are required although migrate asks only for task states
  batch: 1
- change: A replacement that is never healthy is not marked unhealthy at healthy_deadline
  batch: 1
- change: The checks of a task's own services are ignored
  batch: 1
  missed_at_first: true
- change: A check that passes and then fails does not start min_healthy_time anew
  batch: 1
  missed_at_first: true
- change: A replacement that is not yet healthy when its client restarts is never judged
  batch: 1
  missed_at_first: true
- change: A sidecar is stopped together with the main tasks instead of after them
  batch: 2
- change: A group's services stay registered until its shutdown_delay is over
  batch: 2
- change: A replacement is judged by the update block's min_healthy_time instead of migrate's
  batch: 2
- change: The poststop task of a drained allocation never runs
  batch: 2
- change: A replacement is marked unhealthy as soon as its prestart task has finished successfully
  batch: 3
- change: A replacement's task that crashes and restarts does not start min_healthy_time anew
  batch: 3
- change: A group's main tasks are stopped one after another instead of together
  batch: 3
- change: A once-restarted allocation skips its group's service deregistration and shutdown_delay
  batch: 3
  missed_at_first: true
- change: A drained allocation's sidecars are killed together with the main task instead of after it
  batch: 4
  drawn: thought up
  caught_by: rules
- change: A drained allocation's group services stay listed throughout its shutdown delay and kill, until the allocation
    is terminal
  batch: 4
  drawn: a random line
  caught_by: checks and rules
- change: A replacement counts as healthy while its service checks fail, so the drain goes on to stop the next allocation
  batch: 4
  drawn: thought up
  caught_by: checks

Task runner:
- change: The default signal is sent instead of kill_signal
  batch: 1
- change: max_kill_timeout no longer caps kill_timeout
  batch: 1
- change: A kill_timeout above 5 s is cut to 5 s
  batch: 1
- change: A task's shutdown_delay is skipped in a drain
  batch: 1
- change: A task's services stay registered until it exits
  batch: 1
- change: Only the first of a task's services is deregistered
  batch: 1
- change: A task that lived through a client restart is killed at once, with no signal or grace time
  batch: 2
- change: Outside the default namespace, a task's services stay listed when it is told to stop
  batch: 2
  missed_at_first: true
- change: A task that is waiting to restart does not stop until its restart delay is over
  batch: 2
  missed_at_first: true
- change: 'A drained task''s exit counts as a crash: it is reported as restarting or failed, not killed'
  batch: 3
- change: A task that ignores its signal is killed after max_kill_timeout instead of its kill_timeout
  batch: 3
- change: A task's service with a runtime variable in its name stays listed while the task shuts down
  batch: 3
  missed_at_first: true
- change: A drained task is killed at once, without its task-level shutdown_delay
  batch: 4
  drawn: thought up
  caught_by: checks and rules

Disk migration:
- change: A disk that is only sticky is copied too
  batch: 1
- change: A disk is copied as soon as its task is told to stop
  batch: 1
- change: The copy fails under TLS
  batch: 1
- change: File permissions are lost
  batch: 1
- change: Symlinks are missing
  batch: 1
- change: Subfolders are left behind
  batch: 1
- change: In a group of several tasks, only the first task's local folder arrives
  batch: 2
- change: A file larger than 1 KiB arrives cut short
  batch: 2
- change: A disk with migrate but without sticky is not copied
  batch: 2
- change: The shared alloc/data folder is left behind, and only the tasks' local folders arrive
  batch: 3
- change: Empty files are missing from a migrated disk
  batch: 3
- change: A replacement fails when its disk cannot be copied, instead of starting with an empty one
  batch: 3
- change: Migrated files arrive with mode 0644, so scripts lose their execute bit and private files become readable
  batch: 4
  drawn: thought up
  caught_by: checks and rules

Self-drain:
- change: Its deadline is ignored, and an hour is used
  batch: 1
- change: The agent exits right after it starts the drain
  batch: 1
- change: The drain's "shutting down" message is missing
  batch: 1
- change: It is refused under ACLs
  batch: 1
- change: System jobs are stopped although ignore_system_jobs is set
  batch: 2
- change: The agent stays up until the deadline although its drain has completed
  batch: 2
- change: System jobs are left running although ignore_system_jobs is not set
  batch: 3
- change: The agent exits 5 s before its drain's deadline, leaving the remaining tasks running
  batch: 3
  missed_at_first: true
- change: A client that drains on shutdown exits 5 s before its drain deadline, with the node still draining and
    its tasks left running
  batch: 4
  drawn: a random line
  caught_by: checks

CSI:
- change: A claim is released without an unmount
  batch: 1
- change: A volume is unstaged when its first user leaves
  batch: 1
- change: A volume stays staged after its last user
  batch: 1
- change: The client does not release a per_alloc claim
  batch: 1
  missed_at_first: true
- change: The client does not release a claim outside the default namespace
  batch: 1
  missed_at_first: true
- change: A replacement fails instead of retrying a claim that is still held
  batch: 1
- change: A read-only volume is unmounted at the wrong path
  batch: 1
  missed_at_first: true
- change: A volume is freed without being detached
  batch: 1
- change: A shared volume stays attached if it is used on another node
  batch: 1
- change: A read-only user stays listed as a reader
  batch: 1
  missed_at_first: true
- change: The plugin is asked to unmount a volume by its Nomad ID instead of its external ID
  batch: 2
- change: An unmount that fails once is never tried again
  batch: 2
- change: A volume that was mounted before a client restart is not unmounted when its user is drained
  batch: 2
- change: A shared volume is detached from the draining node while another allocation there uses it
  batch: 2
- change: Of a drained allocation's several volumes, only one is unmounted
  batch: 3
- change: A volume is detached and its claim released before it is unmounted
  batch: 3
- change: The controller is asked to detach a volume from Nomad's node ID instead of the plugin's node ID
  batch: 3
  missed_at_first: true
- change: The CSI controller is told to attach a single-writer volume to the new node while it is still attached
    to the drained one
  batch: 4
  drawn: a reverted fix
  caught_by: rules
- change: The replacement allocation fails with 'could not claim volume' instead of waiting for the old claim to
    be released
  batch: 4
  drawn: a reverted fix
  caught_by: checks
- change: A new leader does not finish releasing a drained allocation's volume claim, so the replacement stays pending
    until the periodic claim collection
  batch: 4
  drawn: a reverted fix
  missed_at_first: true
- change: While a drained allocation's volume unmount keeps failing, the client agent hangs on shutdown instead
    of exiting
  batch: 4
  drawn: a reverted fix
  caught_by: checks

Command line:
- change: '`node drain -enable` starts no drain though it says so, and `-disable` starts one'
  batch: 4
  drawn: a random line
  caught_by: checks
- change: Cancelling a drain with -m or -meta wipes the message and metadata that the drain was started with
  batch: 4
  drawn: thought up
  caught_by: checks
- change: The drain monitor exits after the first of 'Drain complete' and 'All allocations have stopped', so it
    can return while allocations still run
  batch: 4
  drawn: thought up
  caught_by: checks
