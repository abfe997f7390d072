"""The program of every task. It runs under `python -S -E` and imports next to nothing, to start in 10 ms.

It marks what happens to it in the file MARKS. With LASTS it ends after so long, and with UNTIL at the
time that will be written into that file. With SERVES it answers on its port, after BOOT seconds.
"""

import _signal
import _socket
import os
import select
import time

env = os.environ
JOB = f"{env['NOMAD_NAMESPACE']}/{env['NOMAD_JOB_ID'].partition('/')[0]}"
ALLOCATION = env["NOMAD_ALLOC_ID"]


def mark(what, *details):
    words = time.time(), env["NODE"], JOB, ALLOCATION, env["NOMAD_TASK_NAME"], what, *details
    file = os.open(env["MARKS"], os.O_WRONLY | os.O_APPEND)
    os.write(file, " ".join(map(str, words)).encode() + b"\n")
    os.close(file)


def on_signal(*_):
    mark("signalled")
    if not env.get("DEAF"):
        os._exit(0)


def keep_data(store, folder):
    mark("found", store, *os.listdir(folder))  # noqa: PTH208
    os.close(os.open(f"{folder}/{ALLOCATION}", os.O_CREAT))
    mark("wrote", store)


def serve():
    listener = _socket.socket()
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", int(env["NOMAD_PORT_http"])))
    listener.listen(64)
    mark("listens")
    callers = set()  # Nomad's TCP check connects, and then neither speaks nor hangs up
    while True:
        for ready in select.select([listener, *callers], [], [])[0]:
            if ready is listener:
                callers.add(listener._accept()[0])
            else:
                callers.remove(ready)
                answer(ready)


def answer(caller):
    try:
        if os.read(caller, 4096):
            os.write(caller, f"HTTP/1.0 200 OK\r\n\r\n{JOB}".encode())
    except OSError:
        pass
    os.close(caller)


def is_due(path):
    with open(path) as file:  # noqa: PTH123
        return time.time() > float(file.read() or "inf")


for number in _signal.SIGINT, _signal.SIGTERM:
    _signal.signal(number, on_signal)
mark("started")
if env.get("DISK"):
    keep_data("disk", f"{env['NOMAD_ALLOC_DIR']}/data")
if env.get("VOLUME"):
    keep_data("volume", f"{env['NOMAD_TASK_DIR']}/../volume")
time.sleep(float(env.get("BOOT", 0)))
if env.get("SERVES"):
    serve()
elif env.get("UNTIL"):
    while not is_due(env["UNTIL"]):
        time.sleep(0.2)
else:
    time.sleep(float(env.get("LASTS", 86_400)))
mark("finished")
