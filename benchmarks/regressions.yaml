# The made-up regressions of docs/reference/accuracy.md, by the part of Nomad that was changed.
# `caught_by` is model-labelled, from reading the scenarios, and lists only the plainest catchers.

Drainer:
  - change: Only one allocation moves at a time, whatever max_parallel is
    batch: 1
    caught_by:
      - e2e/test_pacing.py::test_each_group_moves_as_many_as_its_own_block_allows
      - e2e/test_max_parallel.py::test_one_node_empties_in_waves_of_max_parallel[2]
  - change: The next allocation moves once a replacement runs, healthy or not
    batch: 1
    caught_by:
      - e2e/test_max_parallel.py::test_the_next_wave_waits_for_min_healthy_time
      - e2e/test_pacing.py::test_each_group_moves_as_many_as_its_own_block_allows
      - e2e/test_deadline.py::test_held_allocations_run_until_the_deadline[cli]
  - change: A job stops being drained once any of its groups has left
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_pacing.py::test_the_groups_of_a_job_each_go_on_until_they_have_left
  - change: Of two jobs of one name in two namespaces, only one moves
    batch: 1
    caught_by:
      - e2e/test_pacing.py::test_jobs_of_one_name_in_two_namespaces_both_move[paced]
  - change: The drain does not complete when the last batch work finishes by itself
    batch: 1
    caught_by:
      - e2e/test_batch_jobs.py::test_a_drain_completes_when_the_work_has_finished[batch]
      - e2e/test_batch_jobs.py::test_a_drain_completes_when_the_work_has_finished[sysbatch]
  - change: Batch work is killed once the services have left
    batch: 1
    caught_by:
      - e2e/test_batch_jobs.py::test_a_drain_completes_when_the_work_has_finished[batch]
  - change: A CSI plugin that is a service job is moved first
    batch: 1
    caught_by:
      - e2e/test_csi_ordering.py::test_one_drain_is_enough[service]
  - change: Ignored system jobs are stopped at the deadline
    batch: 1
    caught_by:
      - e2e/test_system_terms.py::test_the_latest_terms_decide[deadline-ignored]
  - change: A deadline that was lifted still fires
    batch: 1
    caught_by:
      - e2e/test_changing_a_drain.py::test_a_deadline_that_was_lifted_does_not_fire[none]
  - change: One node's deadline forces the other draining nodes
    batch: 1
    caught_by:
      - e2e/test_several_drains.py::test_each_node_keeps_its_own_deadline
  - change: The completion event does not say that the deadline was reached
    batch: 1
    caught_by:
      - e2e/test_changing_a_drain.py::test_a_new_deadline_replaces_the_old_one
      - e2e/test_deadline.py::test_held_allocations_run_until_the_deadline[cli]
  - change: Of several nodes that finish together, only one gets its completion event
    batch: 1
    caught_by:
      - e2e/test_several_drains.py::test_three_nodes_drain_at_once
  - change: A drain completes while an allocation that was told to stop is still shutting down
    batch: 2
    caught_by:
      - e2e/test_kill_timeout.py::test_a_task_that_ignores_its_signal_holds_the_drain[cli]
      - e2e/test_stop_order.py::test_a_quick_allocation_does_not_end_the_wait_for_a_slow_one
      - e2e/test_task_lifecycle.py::test_tasks_stop_and_start_in_their_order
  - change: One more allocation than max_parallel moves at a time
    batch: 2
    caught_by:
      - e2e/test_pacing.py::test_each_group_moves_as_many_as_its_own_block_allows
      - e2e/test_max_parallel.py::test_one_node_empties_in_waves_of_max_parallel[2]
      - e2e/test_deadline.py::test_held_allocations_run_until_the_deadline[cli]
  - change: System allocations keep running when a node with nothing else on it is drained
    batch: 2
    caught_by:
      - e2e/test_system_jobs.py::test_a_system_job_returns_when_its_node_does
      - e2e/test_system_jobs.py::test_system_jobs_return_whatever_their_pool_and_namespace
  - change: A drain's deadline starts anew after a leader change or a server restart
    batch: 2
    missed_at_first: true
    caught_by:
      - e2e/test_server_faults.py::test_a_deadline_does_not_start_anew_with_a_new_leader
  - change: Changing ignore-system on a drain that is under way has no effect on system jobs
    batch: 2
    caught_by:
      - e2e/test_system_terms.py::test_the_latest_terms_decide[deadline-ignored]
      - e2e/test_system_terms.py::test_the_latest_terms_decide[deadline-stopped]
  - change: A completed drain's LastDrain.UpdatedAt is in 1970
    batch: 2
    missed_at_first: true
    caught_by:
      - e2e/test_drain_record.py::test_the_record_says_when_the_drain_began_and_ended[complete]
  - change: A drain also moves the job's allocations off other nodes that are only ineligible
    batch: 2
    caught_by:
      - e2e/test_replacements.py::test_other_nodes_keep_their_work_even_if_they_are_ineligible
  - change: A replacement that is marked unhealthy holds up the rest of its group until the deadline
    batch: 3
    caught_by:
      - e2e/test_health.py::test_a_running_replacement_that_is_found_unhealthy_lets_the_drain_go_on
      - e2e/test_max_parallel.py::test_crashing_replacements_do_not_hold_the_drain
      - e2e/test_max_parallel.py::test_a_replacement_that_never_gets_healthy_holds_the_drain_until_healthy_deadline
  - change: Shortening or forcing the deadline of a drain under way has no effect; the old deadline holds
    batch: 3
    caught_by:
      - e2e/test_changing_a_drain.py::test_a_new_deadline_replaces_the_old_one
      - e2e/test_system_terms.py::test_the_latest_terms_decide[deadline-ignored]
      - e2e/test_system_terms.py::test_the_latest_terms_decide[deadline-stopped]
  - change: A cancelled drain still gets a "Node drain complete" event when its old deadline passes
    batch: 3
    missed_at_first: true
    caught_by:
      - e2e/test_changing_a_drain.py::test_a_cancelled_drains_deadline_stops_nothing
  - change: Running sysbatch work is stopped with the system jobs instead of being given until the deadline
    batch: 3
    caught_by:
      - e2e/test_batch_jobs.py::test_a_drain_completes_when_the_work_has_finished[sysbatch]
      - e2e/test_batch_jobs.py::test_work_that_the_deadline_stops_is_not_replaced[sysbatch]
  - change: A node with a CSI plugin that is a service job does not finish draining until the deadline
    batch: 3
    caught_by:
      - e2e/test_csi_ordering.py::test_one_drain_is_enough[service]
  - change: Every group of a job is drained with the first group's max_parallel
    batch: 3
    caught_by:
      - e2e/test_pacing.py::test_each_group_moves_as_many_as_its_own_block_allows
  - change: An allocation that is pending at the deadline, such as one waiting to restart, stays on the node
    batch: 3
    missed_at_first: true
    caught_by:
      - e2e/test_deadline.py::test_the_deadline_also_stops_work_that_waits_to_be_restarted

Reconciler:
  - change: A replacement is not linked to the allocation that it replaces
    batch: 1
    caught_by:
      - e2e/test_replacements.py::test_a_replacement_keeps_its_name_its_priority_and_its_lineage
      - e2e/test_ephemeral_migrate.py::test_the_replacement_inherits_the_data[cli]
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
  - change: Nothing is replaced while a deployment is paused or failed
    batch: 1
    caught_by:
      - e2e/test_operators.py::test_drained_work_is_replaced_while_its_deployment_stands_still[pause]
  - change: A drained canary is never stopped
    batch: 1
    caught_by:
      - e2e/test_deployments.py::test_a_drained_canary_comes_back_as_a_canary
  - change: Drained batch work is run again at the next evaluation
    batch: 1
    caught_by:
      - e2e/test_batch_jobs.py::test_work_that_the_deadline_stops_is_not_replaced[batch]
  - change: A system allocation is stopped early if its job is evaluated
    batch: 1
    caught_by:
      - e2e/test_system_terms.py::test_an_evaluation_during_a_drain_does_not_stop_a_system_job
  - change: A sticky or migrating disk insists on the drained node
    batch: 1
    caught_by:
      - e2e/test_ephemeral_migrate.py::test_the_replacement_inherits_the_data[cli]
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
      - e2e/test_acl.py::test_a_disk_migrates_under_tls_and_acls[not-sticky]
  - change: A replacement that finds no room is not queued
    batch: 1
    caught_by:
      - e2e/test_capacity.py::test_blocked_work_starts_when_the_node_comes_back
      - e2e/test_capacity.py::test_opening_a_node_is_enough_to_place_blocked_work
      - e2e/test_work_returns.py::test_disabling_a_drain_brings_work_back[after]
  - change: An old-version allocation drained during a canary is replaced by the unpromoted version
    batch: 2
    caught_by:
      - e2e/test_operators.py::test_old_work_moves_as_it_is_until_its_deployment_is_decided[promote-2]
  - change: A sysbatch allocation keeps running after the drain's deadline
    batch: 2
    caught_by:
      - e2e/test_batch_jobs.py::test_work_that_the_deadline_stops_is_not_replaced[sysbatch]
  - change: An extra allocation is placed for each drained one, taking the group above its count
    batch: 2
    caught_by:
      - e2e/test_replacements.py::test_a_replacement_keeps_its_name_its_priority_and_its_lineage
      - e2e/test_max_parallel.py::test_one_node_empties_in_waves_of_max_parallel[2]
  - change: A move by a drain is recorded as a reschedule and uses up a reschedule attempt
    batch: 2
    caught_by:
      - e2e/test_max_parallel.py::test_a_migration_uses_up_no_reschedule_attempt
      - e2e/test_replacements.py::test_a_replacement_keeps_its_name_its_priority_and_its_lineage
  - change: A system allocation spared by a finished drain is stopped at its job's next evaluation
    batch: 2
    caught_by:
      - e2e/test_system_terms.py::test_an_evaluation_during_a_drain_does_not_stop_a_system_job
  - change: Batch work that is stopped at the deadline is started again at once on another node
    batch: 3
    caught_by:
      - e2e/test_batch_jobs.py::test_work_that_the_deadline_stops_is_not_replaced[batch]
  - change: A replacement does not keep the drained allocation's name and index, so indexes are duplicated
    batch: 3
    caught_by:
      - e2e/test_replacements.py::test_a_replacement_keeps_its_name_its_priority_and_its_lineage
  - change: A drained allocation that is still shutting down is marked lost when its job is evaluated again
    batch: 3
    caught_by:
      - e2e/test_capacity.py::test_a_replacement_that_finds_room_late_still_waits_for_the_old_task
  - change: All of a service's allocations leave the draining node at once, whatever max_parallel is
    batch: 3
    caught_by:
      - e2e/test_pacing.py::test_each_group_moves_as_many_as_its_own_block_allows
      - e2e/test_max_parallel.py::test_one_node_empties_in_waves_of_max_parallel[2]
      - e2e/test_deadline.py::test_held_allocations_run_until_the_deadline[cli]

Node endpoint:
  - change: An updated deadline is counted from the drain's first start
    batch: 1
    caught_by:
      - e2e/test_changing_a_drain.py::test_a_new_deadline_counts_from_now_and_the_drain_keeps_its_start
  - change: The event of an updated drain says "set"
    batch: 1
    caught_by:
      - e2e/test_drain_record.py::test_a_changed_and_cancelled_drain_is_recorded
  - change: A read-only token may drain
    batch: 1
    caught_by:
      - e2e/test_acl.py::test_a_token_without_node_write_cannot_drain[api]
  - change: A system job of all pools does not return to a reopened node
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_system_jobs.py::test_system_jobs_return_whatever_their_pool_and_namespace
  - change: A disk's data is lost under ACLs
    batch: 1
    caught_by:
      - e2e/test_acl.py::test_a_disk_migrates_under_tls_and_acls[not-sticky]
  - change: Blocked work stays unplaced when a node is made eligible
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_capacity.py::test_opening_a_node_is_enough_to_place_blocked_work
  - change: A drain's meta is wiped
    batch: 1
    caught_by:
      - e2e/test_drain_record.py::test_a_completed_drain_is_recorded_with_its_message_and_meta
      - e2e/test_drain_record.py::test_a_changed_and_cancelled_drain_is_recorded
      - e2e/test_changing_a_drain.py::test_a_new_deadline_counts_from_now_and_the_drain_keeps_its_start
  - change: A drained node becomes eligible again when its client restarts
    batch: 2
    caught_by:
      - e2e/test_restarts.py::test_a_drained_node_stays_closed_and_keeps_its_record
  - change: A node's second drain keeps the first drain's start time and meta in LastDrain
    batch: 2
    caught_by:
      - e2e/test_drain_record.py::test_a_second_drain_has_a_record_of_its_own
  - change: A drain that is cancelled with keep-ineligible leaves the node eligible
    batch: 2
    caught_by:
      - e2e/test_keep_ineligible.py::test_keep_ineligible_keeps_new_work_away[cli]
      - e2e/test_drain_record.py::test_a_second_drain_has_a_record_of_its_own
  - change: System jobs do not return to a node that is reopened by disabling its drain
    batch: 2
    caught_by:
      - e2e/test_work_returns.py::test_disabling_a_drain_brings_work_back[after]
  - change: A drain under way is dropped without completing when its client restarts
    batch: 3
    caught_by:
      - e2e/test_restarts.py::test_a_task_that_was_stopping_is_not_started_again
  - change: Disabling the drain of a node that has finished draining turns LastDrain from complete to canceled
    batch: 3
    caught_by:
      - e2e/test_drain_record.py::test_a_second_drain_has_a_record_of_its_own
  - change: Updating a drain under way resets its DrainStrategy.StartedAt to the time of the update
    batch: 3
    caught_by:
      - e2e/test_changing_a_drain.py::test_a_new_deadline_counts_from_now_and_the_drain_keeps_its_start
  - change: A system job outside the default namespace does not return to a reopened node
    batch: 3
    caught_by:
      - e2e/test_system_jobs.py::test_system_jobs_return_whatever_their_pool_and_namespace

Allocation runner:
  - change: A leader task is stopped together with the others
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_the_leader_goes_first_then_the_main_tasks_together_then_the_sidecars
  - change: A group's shutdown delay that was changed in place is ignored
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_a_groups_delay_holds_without_services_and_follows_an_update_in_place
  - change: A group's shutdown delay is skipped when it has no services
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_a_groups_delay_holds_without_services_and_follows_an_update_in_place
      - e2e/test_stop_order.py::test_work_that_is_cut_short_still_gets_its_delay_its_time_and_its_poststop_task[deadline]
  - change: Checks are required although migrate asks only for task states
    batch: 1
    caught_by:
      - e2e/test_health.py::test_with_task_states_a_failing_check_does_not_hold_the_drain
  - change: A replacement that is never healthy is not marked unhealthy at healthy_deadline
    batch: 1
    caught_by:
      - e2e/test_max_parallel.py::test_a_replacement_that_never_gets_healthy_holds_the_drain_until_healthy_deadline
      - e2e/test_health.py::test_a_running_replacement_that_is_found_unhealthy_lets_the_drain_go_on
  - change: The checks of a task's own services are ignored
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_health.py::test_the_check_of_a_tasks_own_service_counts_too
  - change: A check that passes and then fails does not start min_healthy_time anew
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_health.py::test_a_check_that_fails_again_starts_min_healthy_time_anew
  - change: A replacement that is not yet healthy when its client restarts is never judged
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_health.py::test_a_replacement_is_still_judged_after_its_client_restarts
  - change: A sidecar is stopped together with the main tasks instead of after them
    batch: 2
    caught_by:
      - e2e/test_stop_order.py::test_the_leader_goes_first_then_the_main_tasks_together_then_the_sidecars
      - e2e/test_task_lifecycle.py::test_tasks_stop_and_start_in_their_order
  - change: A group's services stay registered until its shutdown_delay is over
    batch: 2
    caught_by:
      - e2e/test_stop_order.py::test_the_delays_of_a_group_and_its_task_add_up_and_all_their_services_leave_first
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
  - change: A replacement is judged by the update block's min_healthy_time instead of migrate's
    batch: 2
    caught_by:
      - e2e/test_max_parallel.py::test_the_next_wave_waits_for_min_healthy_time
      - e2e/test_health.py::test_min_healthy_time_counts_from_the_last_task_that_stays
      - e2e/test_pacing.py::test_each_group_moves_as_many_as_its_own_block_allows
      - e2e/test_deadline.py::test_held_allocations_run_until_the_deadline[cli]
  - change: The poststop task of a drained allocation never runs
    batch: 2
    caught_by:
      - e2e/test_task_lifecycle.py::test_tasks_stop_and_start_in_their_order
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
      - e2e/test_stop_order.py::test_work_that_is_cut_short_still_gets_its_delay_its_time_and_its_poststop_task[deadline]
  - change: A replacement is marked unhealthy as soon as its prestart task has finished successfully
    batch: 3
    caught_by:
      - e2e/test_health.py::test_min_healthy_time_counts_from_the_last_task_that_stays
      - e2e/test_task_lifecycle.py::test_tasks_stop_and_start_in_their_order
  - change: A replacement's task that crashes and restarts does not start min_healthy_time anew
    batch: 3
    caught_by:
      - e2e/test_health.py::test_a_task_that_restarts_starts_min_healthy_time_anew
  - change: A group's main tasks are stopped one after another instead of together
    batch: 3
    caught_by:
      - e2e/test_stop_order.py::test_the_leader_goes_first_then_the_main_tasks_together_then_the_sidecars
  - change: A once-restarted allocation skips its group's service deregistration and shutdown_delay
    batch: 3
    missed_at_first: true
    caught_by:
      - e2e/test_deregistration.py::test_services_leave_first_after_a_restart_in_place_and_under_interpolated_names

Task runner:
  - change: The default signal is sent instead of kill_signal
    batch: 1
    caught_by:
      - e2e/test_kill_signal.py::test_each_task_gets_its_own_kill_signal
      - e2e/test_restarts.py::test_a_task_keeps_its_signal_its_delay_and_its_services
  - change: max_kill_timeout no longer caps kill_timeout
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_the_clients_max_kill_timeout_caps_the_jobs
  - change: A kill_timeout above 5 s is cut to 5 s
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_each_task_gets_its_own_kill_timeout
  - change: A task's shutdown_delay is skipped in a drain
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_the_delays_of_a_group_and_its_task_add_up_and_all_their_services_leave_first
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
      - e2e/test_restarts.py::test_a_task_keeps_its_signal_its_delay_and_its_services
      - e2e/test_stop_order.py::test_work_that_is_cut_short_still_gets_its_delay_its_time_and_its_poststop_task[deadline]
  - change: A task's services stay registered until it exits
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_the_delays_of_a_group_and_its_task_add_up_and_all_their_services_leave_first
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
  - change: Only the first of a task's services is deregistered
    batch: 1
    caught_by:
      - e2e/test_stop_order.py::test_the_delays_of_a_group_and_its_task_add_up_and_all_their_services_leave_first
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
  - change: A task that lived through a client restart is killed at once, with no signal or grace time
    batch: 2
    caught_by:
      - e2e/test_restarts.py::test_a_task_keeps_its_signal_its_delay_and_its_services
  - change: Outside the default namespace, a task's services stay listed when it is told to stop
    batch: 2
    missed_at_first: true
    caught_by:
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
  - change: A task that is waiting to restart does not stop until its restart delay is over
    batch: 2
    missed_at_first: true
    caught_by:
      - e2e/test_stop_order.py::test_a_task_that_only_waits_does_not_hold_the_drain
      - e2e/test_deadline.py::test_the_deadline_also_stops_work_that_waits_to_be_restarted
  - change: 'A drained task''s exit counts as a crash: it is reported as restarting or failed, not killed'
    batch: 3
    caught_by:
      - e2e/test_stop_order.py::test_a_task_that_fails_as_it_stops_is_not_restarted
  - change: A task that ignores its signal is killed after max_kill_timeout instead of its kill_timeout
    batch: 3
    caught_by:
      - e2e/test_kill_timeout.py::test_a_task_that_ignores_its_signal_holds_the_drain[cli]
      - e2e/test_stop_order.py::test_each_task_gets_its_own_kill_timeout
  - change: A task's service with a runtime variable in its name stays listed while the task shuts down
    batch: 3
    missed_at_first: true
    caught_by:
      - e2e/test_deregistration.py::test_services_leave_first_after_a_restart_in_place_and_under_interpolated_names

Disk migration:
  - change: A disk that is only sticky is copied too
    batch: 1
    caught_by:
      - e2e/test_ephemeral_migrate.py::test_without_migrate_the_replacement_starts_empty[api]
  - change: A disk is copied as soon as its task is told to stop
    batch: 1
    caught_by:
      - e2e/test_disks.py::test_what_a_task_writes_as_it_stops_arrives_too
  - change: The copy fails under TLS
    batch: 1
    caught_by:
      - e2e/test_acl.py::test_a_disk_migrates_under_tls_and_acls[not-sticky]
  - change: File permissions are lost
    batch: 1
    caught_by:
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
  - change: Symlinks are missing
    batch: 1
    caught_by:
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
  - change: Subfolders are left behind
    batch: 1
    caught_by:
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
      - e2e/test_ephemeral_migrate.py::test_the_replacement_inherits_the_data[cli]
  - change: In a group of several tasks, only the first task's local folder arrives
    batch: 2
    caught_by:
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
  - change: A file larger than 1 KiB arrives cut short
    batch: 2
    caught_by:
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
      - e2e/test_ephemeral_migrate.py::test_the_replacement_inherits_the_data[cli]
  - change: A disk with migrate but without sticky is not copied
    batch: 2
    caught_by:
      - e2e/test_acl.py::test_a_disk_migrates_under_tls_and_acls[not-sticky]
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
  - change: The shared alloc/data folder is left behind, and only the tasks' local folders arrive
    batch: 3
    caught_by:
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
      - e2e/test_ephemeral_migrate.py::test_the_replacement_inherits_the_data[cli]
      - e2e/test_acl.py::test_a_disk_migrates_under_tls_and_acls[not-sticky]
      - e2e/test_namespaces.py::test_work_outside_the_default_namespace_gets_all_the_same_care
  - change: Empty files are missing from a migrated disk
    batch: 3
    caught_by:
      - e2e/test_disks.py::test_every_kind_of_file_of_every_task_arrives_and_moves_on
  - change: A replacement fails when its disk cannot be copied, instead of starting with an empty one
    batch: 3
    caught_by:
      - e2e/test_disks.py::test_a_replacement_starts_empty_if_the_old_client_is_gone_before_the_copy

Self-drain:
  - change: Its deadline is ignored, and an hour is used
    batch: 1
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_the_deadline_ends_a_self_drain
      - e2e/test_drain_on_shutdown.py::test_a_client_is_still_there_to_stop_what_its_deadline_ends
  - change: The agent exits right after it starts the drain
    batch: 1
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[stopping-system-jobs]
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[ignoring-system-jobs]
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_under_acls
      - e2e/test_drain_on_shutdown.py::test_a_client_is_still_there_to_stop_what_its_deadline_ends
      - e2e/test_drain_on_shutdown.py::test_the_deadline_ends_a_self_drain
  - change: The drain's "shutting down" message is missing
    batch: 1
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[stopping-system-jobs]
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[ignoring-system-jobs]
  - change: It is refused under ACLs
    batch: 1
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_under_acls
  - change: System jobs are stopped although ignore_system_jobs is set
    batch: 2
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[ignoring-system-jobs]
  - change: The agent stays up until the deadline although its drain has completed
    batch: 2
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[stopping-system-jobs]
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[ignoring-system-jobs]
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_under_acls
  - change: System jobs are left running although ignore_system_jobs is not set
    batch: 3
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_a_client_drains_itself_before_it_exits[stopping-system-jobs]
  - change: The agent exits 5 s before its drain's deadline, leaving the remaining tasks running
    batch: 3
    missed_at_first: true
    caught_by:
      - e2e/test_drain_on_shutdown.py::test_a_client_is_still_there_to_stop_what_its_deadline_ends

CSI:
  - change: A claim is released without an unmount
    batch: 1
    caught_by:
      - e2e/test_csi_ordering.py::test_one_drain_is_enough[service]
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
      - e2e/test_csi_ordering.py::test_several_volumes_on_one_node_are_all_released
      - e2e/test_csi_ordering.py::test_each_step_of_a_release_is_tried_until_it_succeeds_and_the_replacement_waits_for_that
  - change: A volume is unstaged when its first user leaves
    batch: 1
    caught_by:
      - e2e/test_csi_ordering.py::test_a_shared_volume_leaves_the_drained_node_with_its_last_user_and_stays_on_the_other[in-turn]
  - change: A volume stays staged after its last user
    batch: 1
    caught_by:
      - e2e/test_csi_ordering.py::test_one_drain_is_enough[service]
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
      - e2e/test_csi_ordering.py::test_several_volumes_on_one_node_are_all_released
      - e2e/test_csi_ordering.py::test_each_step_of_a_release_is_tried_until_it_succeeds_and_the_replacement_waits_for_that
      - e2e/test_csi_ordering.py::test_a_shared_volume_leaves_the_drained_node_with_its_last_user_and_stays_on_the_other[in-turn]
  - change: The client does not release a per_alloc claim
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
  - change: The client does not release a claim outside the default namespace
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
  - change: A replacement fails instead of retrying a claim that is still held
    batch: 1
    caught_by:
      - e2e/test_csi_ordering.py::test_each_step_of_a_release_is_tried_until_it_succeeds_and_the_replacement_waits_for_that
  - change: A read-only volume is unmounted at the wrong path
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
  - change: A volume is freed without being detached
    batch: 1
    caught_by:
      - e2e/test_csi_ordering.py::test_one_drain_is_enough[service]
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
      - e2e/test_csi_ordering.py::test_several_volumes_on_one_node_are_all_released
      - e2e/test_csi_ordering.py::test_each_step_of_a_release_is_tried_until_it_succeeds_and_the_replacement_waits_for_that
  - change: A shared volume stays attached if it is used on another node
    batch: 1
    caught_by:
      - e2e/test_csi_ordering.py::test_a_shared_volume_leaves_the_drained_node_with_its_last_user_and_stays_on_the_other[in-turn]
  - change: A read-only user stays listed as a reader
    batch: 1
    missed_at_first: true
    caught_by:
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
  - change: The plugin is asked to unmount a volume by its Nomad ID instead of its external ID
    batch: 2
    caught_by:
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
  - change: An unmount that fails once is never tried again
    batch: 2
    caught_by:
      - e2e/test_csi_ordering.py::test_an_unpublish_that_fails_is_tried_again
      - e2e/test_csi_ordering.py::test_each_step_of_a_release_is_tried_until_it_succeeds_and_the_replacement_waits_for_that
  - change: A volume that was mounted before a client restart is not unmounted when its user is drained
    batch: 2
    caught_by:
      - e2e/test_restarts.py::test_a_task_keeps_its_volume_and_then_releases_it
  - change: A shared volume is detached from the draining node while another allocation there uses it
    batch: 2
    caught_by:
      - e2e/test_csi_ordering.py::test_a_shared_volume_leaves_the_drained_node_with_its_last_user_and_stays_on_the_other[in-turn]
  - change: Of a drained allocation's several volumes, only one is unmounted
    batch: 3
    caught_by:
      - e2e/test_csi_ordering.py::test_several_volumes_on_one_node_are_all_released
  - change: A volume is detached and its claim released before it is unmounted
    batch: 3
    caught_by:
      - e2e/test_csi_ordering.py::test_one_drain_is_enough[service]
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
      - e2e/test_csi_ordering.py::test_several_volumes_on_one_node_are_all_released
      - e2e/test_csi_ordering.py::test_each_step_of_a_release_is_tried_until_it_succeeds_and_the_replacement_waits_for_that
  - change: The controller is asked to detach a volume from Nomad's node ID instead of the plugin's node ID
    batch: 3
    missed_at_first: true
    caught_by:
      - e2e/test_csi_ordering.py::test_every_kind_of_claim_is_released
