"""What a correct Nomad does, written once. The rules ask whether it did; `why` and the twin, what comes next.

Each fact names its place in Nomad's source. It holds from 1.3.14 to 2.0.5, unless it says otherwise.
"""
