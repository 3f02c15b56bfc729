"""Ctrl-C, the exit, forks, and a parent that is killed."""

import asyncio
import signal
import subprocess
import sys

import batchline as bl
import pytest
from support import run, script

WAYS = ["stuck", "stuck, processes='fork'", "stuck_async"]
STUCK = """
    import asyncio, os, time, batchline as bl
    def stuck(n):
        if n == 1:
            print("waiting", flush=True)
            time.sleep(1000)
        return n
    async def stuck_async(n):
        if n == 1:
            print("waiting", flush=True)
            await asyncio.sleep(1000)
        return n
    loader = bl.from_dataset(range(2)).map({way}).loader()
    try:
        list(loader)
    except KeyboardInterrupt:
        print("interrupted", loader.checkpoint().steps < 2)
"""


def started(tmp_path, way):
    command = [sys.executable, "-W", "ignore", script(tmp_path, STUCK.format(way=way))]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert child.stdout.readline() == "waiting\n"
    return child


@pytest.mark.parametrize("way", WAYS)
def test_ctrl_c_ends_a_wait_and_then_the_program(tmp_path, way):
    child = started(tmp_path, way)
    child.send_signal(signal.SIGINT)
    assert (*child.communicate(timeout=60), child.returncode) == ("interrupted True\n", "", 0)


def test_ctrl_c_ends_a_listing(tmp_path):
    code = """
        import signal, socket, threading, batchline as bl
        server = socket.create_server(("127.0.0.1", 0))
        def interrupt():
            interrupt.connection = server.accept()
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            bl.read(f"http://127.0.0.1:{server.getsockname()[1]}/a.jsonl", idle_timeout=1000)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(tmp_path, code) == "interrupted\n"


def test_workers_end_when_their_parent_is_killed(tmp_path):
    child = started(tmp_path, "stuck, processes='fork'")
    child.kill()
    # The pipes close only when the workers have ended too.
    assert child.communicate(timeout=60) == ("", "")


@pytest.mark.parametrize(
    "stage",
    [
        "map(lambda n: sum(range(999)), workers=4)",
        "map(lambda n: time.sleep(0.001), workers=8)",
        "map(busy)",
        "map(abs, 2, 'fork')",
        "map(awaited)",
        "map(lambda n: object()).batch(7)",
    ],
)
def test_the_exit_is_clean_while_calls_are_under_way(tmp_path, stage):
    code = f"""
        import asyncio, threading, time, batchline as bl
        def busy(n):
            while n > 3:
                time.sleep(0.001)
        async def awaited(n):
            await asyncio.sleep(0.001)
        class SlowEnd:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        end, batches = SlowEnd(), iter(bl.from_dataset(range(99)).repeat().{stage}.prefetch(10**6).loader())
        next(batches)
        time.sleep(0.05)
        print("done")
    """
    assert run(tmp_path, code) == "done\n"


def test_a_daemon_thread_may_be_reading_at_exit(tmp_path):
    code = """
        import threading, time, batchline as bl
        loader = bl.from_dataset(range(99)).repeat().batch(9).loader()
        threading.Thread(target=lambda: [None for _ in loader], daemon=True).start()
        time.sleep(0.1)
    """
    assert run(tmp_path, code) == ""


@pytest.mark.parametrize("options", ["", ", processes='fork'"])
def test_a_forked_child_goes_on_by_itself_and_leaves_its_parent_alone(tmp_path, options):
    code = f"""
        import os, sys, batchline as bl
        loader = bl.from_dataset(range(100)).repeat().map(abs{options}).batch(2).loader()
        batches = iter(loader)
        next(batches)
        if os.fork() == 0:
            try:
                next(batches)
            except (RuntimeError, bl.Error) as error:
                print("forked" in str(error), next(iter(loader)).tolist(), flush=True)
            sys.exit()
        print(os.wait()[1], [next(batches).tolist() for _ in range(5000)][-1])
    """
    assert run(tmp_path, code) == "True [2, 3]\n0 [0, 1]\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pipeline_goes_to_another_process(tmp_path, corpus, method):
    code = """
        import multiprocessing, sys, batchline as bl
        def total(pipeline):
            return sum(int(batch["id"].sum()) for batch in pipeline.loader())
        if __name__ == "__main__":
            pipeline = bl.read(sys.argv[1]).shuffle(9).tokenize("bytes").batch(7)
            print(total(pipeline))
            with multiprocessing.get_context(sys.argv[2]).Pool(1) as pool:
                print(pool.apply(total, [pipeline]))
    """
    assert run(tmp_path, code, corpus, method) == f"{sum(range(200))}\n" * 2


def test_only_numpy_is_imported(tmp_path):
    code = """
        import sys, batchline as bl
        list(bl.from_dataset([1]).distribute(1).loader())
        print({"torch", "jax", "lightning", "transformers"} & set(sys.modules))
    """
    assert run(tmp_path, code) == "set()\n"


def test_a_cancelled_wait_loses_no_batch():
    async def main():
        may_go = asyncio.Event()

        async def held(n):
            await may_go.wait()
            return n

        batches = aiter(bl.from_dataset(range(3)).map(held).loader())
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(batches), 0.01)
        may_go.set()
        return [n async for n in batches]

    assert asyncio.run(main()) == [0, 1, 2]
