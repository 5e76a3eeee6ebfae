"""The ledger's invariants under random sequences of events, on a real Redis."""

import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.processes import Cluster

from ekgmorph.errors import UnavailableError
from ekgmorph.jobs.ledger import Ledger
from ekgmorph.jobs.records import NewJob, Order, Room
from ekgmorph.morph.request import Course
from ekgmorph.results.plan import Options, Plan

ROOM = Room(1000, 10**6)
ORDER = Order(Plan("digest", Options(("age",), Course(to="high"))))


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("ledger"), ()) as cluster:
        yield Ledger(cluster.redis)


def create(ledger, sizes, lane="batch"):
    job = NewJob(uuid.uuid4().hex, "ward", ORDER, lane, sizes, 1)
    ledger.hold_upload(job.id, is_new=True)
    return ledger.create(job, ROOM)[0]


def claim(ledger, budget=1):
    lease = uuid.uuid4().hex
    return [(lease, chunk) for chunk in ledger.claim(lease, 60, budget)[0]]


def commit(ledger, lease, chunk):
    return ledger.commit(lease, chunk, lease, {"age:reached": chunk.count})


def lapse_all(ledger):
    for chunk in ledger.redis.zrange("ekgmorph:leases", 0, -1):
        ledger.redis.zadd("ekgmorph:leases", {chunk: 0})
    ledger.sweep()


EVENTS = st.tuples(
    st.sampled_from(["claim", "claim", "commit", "blame", "lapse"]), st.integers(0, 99)
)


@given(
    st.lists(st.integers(1, 70), min_size=1, max_size=4), st.lists(EVENTS, min_size=20, max_size=60)
)
def test_every_input_is_committed_exactly_once(ledger, sizes, events):
    ledger.redis.flushall()
    job, ever_held = create(ledger, sizes), []
    for event, number in events:
        if event == "claim":
            ever_held += claim(ledger, number)
        elif event == "lapse":
            lapse_all(ledger)
        elif ever_held:
            lease, chunk = ever_held[number % len(ever_held)]
            commit(ledger, lease, chunk) if event == "commit" else ledger.release(
                lease, [chunk], blamed=True
            )
    lapse_all(ledger)
    while held := claim(ledger):
        assert commit(ledger, *held[0])

    state, results = ledger.results(job, 0, 1000)
    assert (state, sum(result.count for result in results)) == ("done", sum(sizes))
    assert ledger.redis.hlen(f"ekgmorph:job:{job}:results") == len(results)
    assert ledger.job(job, "ward").counts == {"age": {"reached": sum(sizes)}}
    ledger.delete(job)
    assert set(ledger.redis.keys()) - {b"ekgmorph:totals"} == {b"ekgmorph:expiry"}


def test_a_late_commit_is_refused_and_a_repeated_one_is_recognised(ledger):
    ledger.redis.flushall()
    job = create(ledger, [5])
    (late,) = claim(ledger)
    lapse_all(ledger)
    (current,) = claim(ledger)
    assert [commit(ledger, *held) for held in (late, current, current, late)] == [
        False,
        True,
        True,
        False,
    ]
    assert ledger.job(job, "ward").finished_inputs == 5


def test_small_jobs_merge_and_interactive_ones_go_first(ledger):
    ledger.redis.flushall()
    large = create(ledger, [10] * 50)
    calls = {create(ledger, [1], "interactive") for _ in range(4)}
    small = create(ledger, [10])
    assert {chunk.job for _, chunk in claim(ledger, 256)} == calls
    assert {chunk.job for _, chunk in claim(ledger, 30)} == {large, small}


def test_an_upload_whose_files_may_be_gone_cannot_become_a_job(ledger):
    job = NewJob(uuid.uuid4().hex, "ward", ORDER, "batch", [1], 1)
    ledger.hold_upload(job.id, is_new=True)
    ledger.abandon_upload(job.id)
    with pytest.raises(UnavailableError, match="send it again"):
        ledger.create(job, ROOM)
