import gc

from payments_worker.store.writes import Batch


def count_batches():
    gc.collect()
    return sum(type(each) is Batch for each in gc.get_objects())


def answer_on_an_outdated_reading(world):
    world.report("t")
    asked = world.call(world.claim())
    world.tell("t", "SUCCESS")
    world.record(asked)


def test_a_write_on_an_outdated_reading_is_decided_again(world):
    answer_on_an_outdated_reading(world)

    assert (world.state("t"), world.events("t")) == ("SUCCESS", ["checking", "succeeded"])
    assert [each.status for each in world.transaction("t").history] == [None, "SUCCESS", "NOT_FOUND"]


def test_a_refused_write_leaves_nothing_in_memory(world):
    before = count_batches()

    answer_on_an_outdated_reading(world)

    assert count_batches() <= before
