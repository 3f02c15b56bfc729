"""Ranks that are real processes."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import batchline as bl
import pytest
from support import script, torchrun

START = """
import json, os, signal, sys
import batchline as bl

corpus, folder = sys.argv[1:3]
kept = bl.read(corpus).filter(lambda doc: doc["id"] < 130).distribute(6)

def ids(loader):
    return [step["id"][step["valid"]].tolist() for step in loader]

def report(name, rank, value):
    with open(f"{folder}/{name}-{rank}.json", "w") as file:
        json.dump(value, file)
"""

JOIN = """
import torch.distributed as dist

rank = int(sys.argv[3])
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
"""


def reports(folder, name, ranks):
    return [json.loads((folder / f"{name}-{rank}.json").read_text()) for rank in ranks]


def assert_equal_steps_and_each_record_once(shares):
    assert all(any(share) for share in shares)
    assert sorted(n for step in zip(*shares, strict=True) for share in step for n in share) == list(range(130))


@contextmanager
def two_ranks(folder, code, corpus, *arguments):
    """With no launcher, which would end one when the other ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-W", "ignore", script(folder, code), corpus, folder]
    with ExitStack() as stack:
        ranks = [stack.enter_context(subprocess.Popen([*command, rank, *arguments], **pipes)) for rank in "01"]
        for rank in ranks:
            stack.callback(rank.kill)
        yield ranks


def test_under_torchrun_the_ranks_are_found_and_vote(tmp_path, corpus):
    code = """
early, rank = kept.loader(), int(os.environ["RANK"])
report("without", rank, ids(kept.loader()))

import torch, torch.distributed as dist

dist.init_process_group("gloo")
# A vote on the trainer's group would be matched with this collective, which the others join only later.
total = torch.ones(1)
pending = dist.all_reduce(total, async_op=True) if rank == 0 else None
report("early", rank, ids(early))
pending.wait() if pending else dist.all_reduce(total)
assert total.item() == 3

group = dist.new_group([0, 2])
if rank != 1:
    report("group", rank, ids(kept.loader(group=group)))
dist.barrier(dist.new_group())

def fails_on_one_rank(doc):
    if rank == 1:
        raise OSError("the disk is gone")
    return True

try:
    ids(bl.read(corpus).filter(fails_on_one_rank).skip_errors(0).distribute(6).loader())
except bl.Error as error:
    report("failure", rank, str(error))
report("again", rank, ids(early))
dist.destroy_process_group()
"""
    subprocess.run(torchrun(3, script(tmp_path, START + code), corpus, tmp_path), check=True, timeout=120)
    for name, ranks in {"without": range(3), "early": range(3), "group": (0, 2), "again": range(3)}.items():
        assert_equal_steps_and_each_record_once(reports(tmp_path, name, ranks))
    first, failed, last = reports(tmp_path, "failure", range(3))
    assert "rank 1" in first and "rank 1" in last and "the disk is gone" in failed


def test_a_killed_rank_ends_the_other_with_an_error(tmp_path, corpus):
    code = """
try:
    for number, _ in enumerate(kept.loader()):
        if (rank, number) == (1, 3):
            os.kill(os.getpid(), signal.SIGKILL)
except bl.ReadError as error:
    sys.exit(f"{error}")
"""
    with two_ranks(tmp_path, START + JOIN + code, corpus) as ranks:
        assert "another rank has died" in ranks[0].communicate(timeout=60)[1]
        assert [rank.wait(60) for rank in ranks] == [1, -signal.SIGKILL]


@pytest.mark.parametrize("steps", [0, 3])
def test_ctrl_c_ends_a_wait_in_a_vote_and_the_process(tmp_path, corpus, steps):
    code = """
def tell_of_the_wait(frame, event, argument):
    if event == "c_call" and argument.__name__ == "sleep" and frame.f_globals["__name__"] == "batchline._ranks":
        sys.setprofile(None)
        print("waiting", flush=True)

loader = kept.loader()
batches = iter(loader)
for _ in range(int(sys.argv[4])):
    next(batches)
if rank == 1:
    sys.stdin.read()
try:
    sys.setprofile(tell_of_the_wait)
    next(batches)
except KeyboardInterrupt:
    print(loader.checkpoint().steps)
"""
    with two_ranks(tmp_path, START + JOIN + code, corpus, str(steps)) as (waiting, late):
        assert waiting.stdout.readline() == "waiting\n"
        waiting.send_signal(signal.SIGINT)
        assert waiting.communicate(timeout=60) == (f"{steps}\n", "")
        assert (waiting.returncode, late.poll()) == (0, None)


def test_the_ranks_of_jax_are_found_and_vote(tmp_path, corpus):
    code = """
import jax

rank, address = int(sys.argv[3]), sys.argv[4]
loader = kept.loader("jax")
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate")
report("jax", rank, ids(loader))
report("state", rank, loader.state_dict(gather=True))
"""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with two_ranks(tmp_path, START + code, corpus, address) as ranks:
        for rank in ranks:
            assert rank.wait(120) == 0, rank.stderr.read()
    assert_equal_steps_and_each_record_once(reports(tmp_path, "jax", range(2)))
    first, second = reports(tmp_path, "state", range(2))
    assert first == second and bl.Checkpoint(first["lane-0"]).is_complete
