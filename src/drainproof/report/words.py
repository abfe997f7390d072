"""One line of plain words for each record."""

from drainproof import records
from drainproof.history.timeline import Timeline


def describe(record: records.Record, timeline: Timeline) -> str:
    match record:
        case records.NodeState():
            return f"{record.name} {_node_state(record)}"
        case records.Allocation():
            where = timeline.node_name(record.node_id)
            return f"{timeline.label(record.id)} on {where} {_allocation_change(record, timeline)}"
        case records.TaskNote():
            said = {
                "start": "started",
                "signal": "got its stop signal",
                "alive": "still ran",
                "exit": "exited",
            }
            what = said.get(record.what, f"noted {record.what} {record.detail}".strip())
            return f"task {record.task} of {timeline.label(record.allocation_id)} {what}"
        case records.CsiNote():
            step = (
                "began" if record.phase == "begin" else f"failed: {record.error}" if record.error else "ended"
            )
            volume = f" of {record.volume}" if record.volume else ""
            return f"CSI {record.call}{volume} for {timeline.node_name(record.node_id)} {step}"
        case records.AgentNote():
            return f"{record.agent} {record.what}: {record.text.partition(chr(10))[0]}"
        case records.Fault():
            return f"fault: {record.name} {record.agent or ''}".strip()
        case records.Action():
            return f"the scenario asked: {record.name} {record.target}"
    return repr(record)


def _node_state(node: records.NodeState) -> str:
    if node.drain:
        deadline = node.drain.deadline_at and f"deadline in {node.drain.deadline_at - node.at:.0f} s"
        terms = ["forced" if node.drain.force else deadline or "no deadline"]
        return f"is draining ({', '.join(terms + ['ignoring system jobs'] * node.drain.ignore_system)})"
    if node.eligible or not node.last_drain:
        return f"is {node.status} and {'eligible' if node.eligible else 'ineligible'}"
    by_deadline = node.deadline_reached and node.last_drain.status == "complete"
    return f"reports its drain {node.last_drain.status}{' by the deadline' * by_deadline}"


def _allocation_change(state: records.Allocation, timeline: Timeline) -> str:
    life = timeline.lives.get(state.id)
    if life and state == life.placed:
        return "was placed"
    if life and state == life.ended:
        return f"ended as {state.status}"
    if life and state == life.stopped:
        return "was told to stop"
    if life and state == life.marked:
        return "was marked for migration"
    return f"is {state.status}"
