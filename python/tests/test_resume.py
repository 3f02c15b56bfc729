import itertools
import json
import pickle
import threading

import batchline as bl
import pytest
from support import items, plain


def packed(corpus):
    docs = bl.read(corpus).filter(lambda doc: doc["id"] % 7).shuffle(20)
    return docs.tokenize("bytes", append=0).pack(16).seed(3)


def take(loader, count):
    return [plain(batch) for batch in itertools.islice(loader, count)]


def resumed(pipeline, state, **options):
    loader = pipeline.loader(**options)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def test_a_resume_goes_on_at_any_step(corpus):
    pipeline = packed(corpus).epochs(2).distribute(16)
    whole, loader = items(pipeline), pipeline.loader()
    states = [loader.state_dict(), *(loader.state_dict() for _ in loader), loader.state_dict()]
    assert len(whole) > 9
    for done, state in enumerate(states):
        assert take(resumed(pipeline, state), 99) == whole[done:]


@pytest.mark.parametrize("after", [1, 2, 3, 6])
def test_the_states_of_all_ranks_resume_on_any_number(corpus, after):
    pipeline = packed(corpus).repeat().distribute(12)

    def steps(loaders, count):
        each = [take(loader, count) for loader in loaders]
        return [[row for share in shares for row in share["input_ids"]] for shares in zip(*each, strict=True)]

    whole = steps([pipeline.loader(rank=rank, world_size=4) for rank in range(4)], 20)
    first = [pipeline.loader(rank=rank, world_size=4) for rank in range(4)]
    steps(first, 7)
    states = [loader.state_dict() for loader in first]
    assert [sorted(state) for state in states] == [["epoch", f"lane-{rank}"] for rank in range(4)]
    for given in (states, {key: value for state in states for key, value in state.items()}):
        assert steps([resumed(pipeline, given, rank=rank, world_size=after) for rank in range(after)], 13) == whole[7:]
    with pytest.raises(bl.CheckpointError, match="rank 1 is missing"):
        resumed(pipeline, states[0], rank=0, world_size=after)


def test_each_loop_is_a_new_epoch_and_a_state_knows_which():
    pipeline = bl.from_dataset(range(20)).shuffle()
    loader = pipeline.loader()
    epochs = [list(loader), list(loader)]
    between = loader.state_dict()
    epochs.append(take(loader, 5))
    within = loader.state_dict()
    epochs[2] += resumed(pipeline, within)
    assert [*epochs[0], *epochs[1], *epochs[2]] == items(pipeline.epochs(3))
    assert list(resumed(pipeline, between)) == epochs[2]

    again, seen = resumed(pipeline, within), []
    for epoch in range(3):
        again.set_epoch(epoch)
        seen.append(list(again))
    assert seen == [[], [], epochs[2][5:]]


def test_a_loader_with_no_end_goes_on_from_loop_to_loop():
    with bl.from_dataset(range(4)).repeat().loader() as loader:
        assert take(loader, 3) == [0, 1, 2]
        loader.set_epoch(1)
        assert take(loader, 2) == [3, 0]
    assert take(loader, 2) == [1, 2]


def test_the_length_is_given_where_it_is_known(corpus):
    loader = bl.from_dataset(range(10)).map(abs).distribute(4).loader(rank=1, world_size=2)
    assert (len(loader), len(take(loader, 1)), loader.remaining()) == (3, 1, 2)
    unknown = bl.read(corpus).loader()
    assert unknown
    with pytest.raises(TypeError, match="no length"):
        len(unknown)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda own: bl.from_dataset(range(9)).shuffle().seed(1).loader().state_dict(), "seed 1"),
        (lambda own: bl.from_dataset(range(8)).shuffle().loader().state_dict(), "another pipeline"),
        (lambda own: {**own, "lane-0": own["lane-0"].replace('"steps":0', '"steps":1')}, "damaged"),
        (lambda own: {"step": 3}, "not the state"),
        (lambda own: [], "empty"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_at_once(state, message):
    loader = bl.from_dataset(range(9)).shuffle().loader()
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(state(loader.state_dict()))
    assert len(list(loader)) == 9


def test_a_pipeline_and_a_loader_pickle(corpus):
    pipeline = bl.mix({"a": (1, bl.read(corpus)), "b": (1, bl.from_dataset(["x"] * 9))}).tokenize("bytes").pack(8)
    whole, loader = items(pipeline), pipeline.loader()
    assert items(pickle.loads(pickle.dumps(pipeline))) == whole
    take(loader, 2)
    assert take(pickle.loads(pickle.dumps(loader)), 99) == whole[2:]


def test_a_folder_and_the_records_of_a_step(corpus, tmp_path):
    folder, pipeline = bl.CheckpointFolder(tmp_path / "run"), bl.read(corpus).repeat().distribute(4, lanes=1)
    assert folder.load() is None
    for rank in range(2):
        loader = pipeline.loader(rank=rank, world_size=2)
        take(loader, 3)
        loader.save_to(folder)
    alone = pipeline.loader()
    alone.load_state_dict(folder.load())
    origins = alone.records_of_step(3)
    assert [str(origin) for origin in origins] == [f"{corpus}/0.jsonl, line {n}" for n in range(13, 17)]
    assert take(alone, 1)[0]["id"] == [12, 13, 14, 15]

    changed = bl.read(corpus, leave_out=origins[:1]).repeat().distribute(4, skip_steps=range(4, 5)).loader()
    changed.load_state_dict(folder.load())
    assert [step["id"] for step in take(changed, 2)] == [[13, 14, 15, 16], [21, 22, 23, 24]]


def test_ranks_vote_through_a_callable_and_gather_their_states(corpus):
    pipeline, together, ballots = (
        bl.read(corpus).filter(lambda doc: doc["id"] < 130).distribute(6),
        threading.Barrier(3),
        {},
    )
    seen, states = [[], [], []], {}

    def train(rank):
        def vote(counts):
            ballots[rank] = counts
            together.wait(60)
            sums = [sum(column) for column in zip(*ballots.values(), strict=True)]
            together.wait(60)
            return sums

        loader = pipeline.loader(rank=rank, world_size=3, vote=vote)
        for step in loader:
            seen[rank].append((step["id"][step["valid"]].tolist(), loader.global_real))
            if len(seen[rank]) == 5:
                states[rank] = loader.state_dict(gather=True)

    threads = [threading.Thread(target=train, args=(rank,)) for rank in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    steps = [[n for ids, _ in shares for n in ids] for shares in zip(*seen, strict=True)]
    assert sorted(n for step in steps for n in step) == list(range(130))
    assert [real for _, real in seen[2]] == [len(step) for step in steps]
    assert states[0] == states[1] == states[2]
    assert [step["id"][step["valid"]].tolist() for step in resumed(pipeline, states[1])] == steps[5:]


def test_data_of_unknown_length_needs_a_vote_or_uneven_ends(corpus):
    with pytest.raises(ValueError, match="must vote"):
        items(bl.read(corpus).distribute(8), rank=0, world_size=2)
    assert len(items(bl.read(corpus).distribute(8, uneven=True), rank=0, world_size=2)) in (25, 26)


def test_the_statistics_count_what_was_dropped(corpus):
    loader = bl.read(corpus).filter(lambda doc: doc["id"] < 30).loader(progress=True)
    assert len(list(loader)) == 30
    assert loader.stats().stage("filter")["dropped"] == 170
    assert "filter" in str(loader.stats())
