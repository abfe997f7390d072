# Commits of Nomad that fixed or brought a bundled bug, as far as `bugs/` names them, for benchmarks/changed.py.
# They were sorted, and shuffled with `random.Random(1)`, before the selection was written.
# Tune only on the second part, and do not read the misses of the first.

held_out:
  - {commit: "13b95b7685", brought: "renamed-plugin-again"}
  - {commit: "40241b261b", fixed: "26831"}
  - {commit: "fa70267787", fixed: "12319"}
  - {commit: "c8c67da52d", fixed: "20555"}
  - {commit: "2b064e54c1", brought: "28191"}
  - {commit: "9680de147c", fixed: "27825"}
  - {commit: "4eb294e1ef", fixed: "25157"}
  - {commit: "4c66930a6e", fixed: "26175"}
  - {commit: "9288a3141a", fixed: "self-drain-five-seconds"}
  - {commit: "6563d0ec3c", fixed: "26424"}
  - {commit: "f3d53e3e2b", fixed: "25307"}
  - {commit: "84cd58db27", fixed: "16907"}
  - {commit: "b9a388f5df", fixed: "17971"}
  - {commit: "d78b9b5952", fixed: "28191"}
  - {commit: "a825ee3453", fixed: "26662"}
  - {commit: "f99f185e10", fixed: "27739"}
  - {commit: "6d0893cf57", fixed: "18972"}
  - {commit: "8545e1c79f", fixed: "24297"}
  - {commit: "a1388217aa", brought: "csi-shutdown-delay-gc"}
  - {commit: "48b1b01e69", fixed: "25946"}

tuning:
  - {commit: "1a6b0e83b5", fixed: "28275"}
  - {commit: "757c3c94f2", fixed: "10446"}
  - {commit: "f953716931", fixed: "27571"}
  - {commit: "ff40ce9bb7", fixed: "27852"}
  - {commit: "601e7ad3ab", fixed: "25528"}
  - {commit: "8ad663d1de", fixed: "18108"}
  - {commit: "0ba7d0036b", fixed: "13028"}
  - {commit: "f52912454d", fixed: "17996"}
  - {commit: "ce04fe4a4e", fixed: "23304"}
  - {commit: "82f0f00a83", fixed: "23858"}
  - {commit: "dab36c1a09", fixed: "27499"}
  - {commit: "fb36a287e8", fixed: "28018"}
  - {commit: "0d3cd1427f", brought: "2685"}
  - {commit: "f91bf84e12", fixed: "14348"}
  - {commit: "2cf341b761", fixed: "20317"}
  - {commit: "5208ad4c2c", fixed: "25726"}
  - {commit: "953bfcc31e", fixed: "16762"}
  - {commit: "beae92cd0b", fixed: "25923"}
  - {commit: "b8a472d692", fixed: "16826"}
  - {commit: "c0c41f11a5", fixed: "25428"}
  - {commit: "3a20db3426", fixed: "26961"}
  - {commit: "668dc5f7a7", fixed: "18419"}
  - {commit: "22b7470ccf", brought: "collected-predecessor"}
  - {commit: "eeec603975", fixed: "26023"}
  - {commit: "3cc25949fa", fixed: "17175"}
