from retrieval.archive.changes import MANY, Follower, changing
from retrieval.archive.models import Collection


def touch(collection, ids):
    with changing(collection) as touched:
        touched.update(ids)


def test_a_follower_reads_once_then_follows_the_log_and_reads_again_after_many_changes(db):
    collection, other = (Collection.objects.create(name=name) for name in "ab")
    follower = Follower(lambda c, key: [c.name, key], lambda old, ids, c, key: [*old, ids])
    first = follower.get(collection, 1)
    assert follower.get(collection, 1) is first
    older_row = Collection.objects.get(pk=collection.pk)
    touch(collection, [7, 5])
    touch(collection, [5])
    assert follower.get(collection, 1) == follower.get(older_row, 1) == ["a", 1, [5, 7]]
    assert (follower.get(collection, 2), follower.get(other, 1)) == (["a", 2], ["b", 1])
    touch(collection, range(MANY + 1))
    assert follower.get(collection, 1) == ["a", 1]
