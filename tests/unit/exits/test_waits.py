"""What a thread is said to wait for."""

import asyncio
import concurrent.futures
import faulthandler
import queue
import socket
import subprocess
import threading
import time

from whyred.exits import stacks, waits


def test_real_waits_are_named(tmp_path):
    event, items, lock = threading.Event(), queue.Queue(), threading.Lock()
    future, loop = concurrent.futures.Future(), asyncio.new_event_loop()
    left, right = socket.socketpair()
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    lock.acquire()

    def on_lock():
        with lock:
            pass

    def on_socket():
        left.recv(1)

    def on_thread():
        threads[0].join()

    wanted = {
        event.wait: waits.EVENT,
        items.get: waits.QUEUE,
        future.result: waits.FUTURE,
        child.wait: waits.CHILD,
        loop.run_forever: "waits in an event loop",
        on_lock: waits.LOCK,
        on_socket: waits.SOCKET,
        on_thread: waits.THREAD,
    }
    threads = [threading.Thread(target=target) for target in wanted]

    def seen():
        with (tmp_path / "dump").open("w+") as file:
            faulthandler.dump_traceback(file)
        found = stacks.parse_faulthandler((tmp_path / "dump").read_text())
        said = {stack.thread: waits.waits_for(stack.frames) for stack in found}
        return [said.get(f"{thread.ident:#018x}") or said.get(thread.name) for thread in threads]

    for thread in threads:
        thread.start()
    try:
        deadline = time.monotonic() + 20
        while seen() != [*wanted.values()] and time.monotonic() < deadline:
            time.sleep(0.01)
        assert seen() == [*wanted.values()]
    finally:
        event.set(), items.put(1), future.set_result(1), child.stdin.close(), lock.release()
        loop.call_soon_threadsafe(loop.stop), right.close()
        for thread in threads:
            thread.join()
        loop.close(), left.close()


def test_a_collective_is_named_by_its_public_function():
    folder = "/env/site-packages/torch/distributed"
    frames = [
        stacks.StackFrame("_wait", f"{folder}/distributed_c10d.py", 1),
        stacks.StackFrame("all_gather", f"{folder}/distributed_c10d.py", 2),
        stacks.StackFrame("wrapper", f"{folder}/c10d_logger.py", 3),
        stacks.StackFrame("all_gather_object", f"{folder}/distributed_c10d.py", 4),
        stacks.StackFrame("train", "/project/train.py", 5),
    ]
    assert waits.waits_for(frames, waits.LOCK) == "waits in torch.distributed.all_gather_object"
    assert waits.waits_for(frames[-1:], waits.BUSY) == waits.BUSY
