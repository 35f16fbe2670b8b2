"""Weights and large results in a folder and on a real S3 server, at the level of the store."""

import shutil
import threading
from unittest import mock

import numpy as np
import pytest

from evalfleet.spec.errors import ConfigurationError, InvalidJobError, UnavailableError
from evalfleet.spec.weights import name
from evalfleet.store import Store, keys, metrics
from evalfleet.store.blob_sweeper import BlobSweeper
from evalfleet.store.blobs import OWNERS, RECORD
from evalfleet.store.chunks import CHUNK_BYTES
from tests.support.cluster import free_port
from tests.support.stage import LINEAR
from tests.support.waiting import eventually


def joined(cluster, url, writes=True):
    store = Store(cluster.redis_url, url)
    assert store.wait_until_ready(threading.Event(), writes)
    return store


@pytest.fixture
def store(cluster, blobs_url):
    return joined(cluster, blobs_url)


def upload(store, shape=(40, 15_999), keep=600):
    matrix = np.random.default_rng(0).standard_normal(shape, np.float32)
    return matrix, store.weights.upload(shape, np.array_split(matrix.reshape(-1), 7), keep)


def paths(store):
    listed = store.blobs.bucket.sizes(store.blobs.folder())
    return sorted(path for path in listed if not path.endswith("/marker"))


@pytest.mark.parametrize("shape", [(1, 1), (40, 15_999), (3, 1_100_001)])
def test_any_rows_come_back_and_redis_holds_only_pointers(cluster, store, shape):
    matrix, named = upload(store, shape)
    assert named == name(matrix) == store.weights.describe(named.digest)
    count, reader = len(matrix), joined(cluster, store.blobs.url, writes=False)
    for rows in (range(count - 1, count), range(count // 3, count // 2 + 1), range(count)):
        np.testing.assert_array_equal(reader.weights.rows(named, rows), matrix[rows])
    assert b"".join(reader.weights.download(named)) == matrix.tobytes()
    size = cluster.redis_client().memory_usage(keys.weights(named.digest), samples=0)
    assert size < 2000 + matrix.nbytes / 100


def test_only_the_chunks_of_the_rows_are_read(store):
    _, named = upload(store)
    read = metrics.BLOB_BYTES.labels("read")._value.get
    before = read()
    store.weights.rows(named, range(20, 21))
    assert read() - before == 2 * CHUNK_BYTES


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: bytes([data[0] ^ 1]) + data[1:], "damaged"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: None, "missing"),
    ],
    ids=["one bit", "cut short", "emptied", "deleted"],
)
def test_a_harmed_blob_is_an_error_and_a_new_upload_mends_it(store, harm, cause):
    matrix, named = upload(store)
    bucket, path = store.blobs.bucket, paths(store)[-1]
    harmed = harm(bytes(bucket.get(path, 0, 10**7)))
    bucket.delete([path]) if harmed is None else bucket.put(path, harmed)
    with pytest.raises(InvalidJobError, match=f"{path} .* is {cause}"):
        store.weights.rows(named, range(40))
    upload(store)
    np.testing.assert_array_equal(store.weights.rows(named, range(40)), matrix)


def test_blobs_go_with_what_they_belong_to_and_no_sooner(cluster, store):
    redis, sweeper = cluster.redis_client(), BlobSweeper(store.connection, store.blobs)
    _, published = upload(store, (1, 50_000), keep=5)
    store.models().publish("m", LINEAR, published, "{}", "request")
    redis.hset(keys.job("a"), "state", "done")
    pointer = store.result_parts.keep("a", part := b"\n" * 100_000)
    lasting = paths(store)
    _, brief = upload(store, keep=0.01)
    store.result_parts.keep("b", part)
    with pytest.raises(InvalidJobError, match="finite"):
        store.weights.upload((2, 50_000), np.float32([[0], [np.nan]]).repeat(50_000, 1), 600)
    eventually(lambda: not redis.exists(keys.weights(brief.digest)))
    everything = paths(store)
    sweeper.sweep()
    assert paths(store) == everything != lasting
    sweeper.sweep()
    # Redis never knew of the refused upload or of job "b". Another primary might.
    assert {path.split("/")[1] for path in {*paths(store)} - {*lasting}} == {"weights", "results"}
    assert len(paths(store)) < len(everything)
    with mock.patch("evalfleet.store.blob_sweeper.UNKNOWN_SECONDS", 0):
        sweeper.sweep()
    assert paths(store) == lasting
    assert store.result_parts.read(pointer) == part
    assert redis.ttl(keys.weights(published.digest)) == -1
    redis.delete(keys.job("a"), keys.weights(published.digest))
    for _ in range(2):
        sweeper.sweep()
    assert not paths(store)
    assert not redis.exists(OWNERS)


def test_an_owner_goes_though_its_blobs_went_before_it(cluster, store):
    """As after a failover that undoes its removal, or a scheduler's death in a sweep."""
    redis, sweeper = cluster.redis_client(), BlobSweeper(store.connection, store.blobs)
    _, named = upload(store)
    store.blobs.bucket.delete(paths(store))
    sweeper.sweep()
    assert redis.hlen(OWNERS) == 1
    redis.delete(keys.weights(named.digest))
    sweeper.sweep()
    assert not redis.exists(OWNERS)


def test_an_upload_in_progress_is_not_swept(store):
    matrix, sweeper = np.ones((3, 50_000), np.float32), BlobSweeper(store.connection, store.blobs)
    named = store.weights.upload(matrix.shape, (sweeper.sweep() or row for row in matrix), 600)
    np.testing.assert_array_equal(store.weights.rows(named, range(3)), matrix)


def test_a_redis_that_comes_back_empty_leaves_the_blobs_of_its_backup(cluster, store):
    matrix, named = upload(store)
    redis, sweeper = cluster.redis_client(), BlobSweeper(store.connection, store.blobs)
    backup = {key: redis.dump(key) for key in redis.scan_iter()}
    redis.flushall()
    for _ in range(2):
        sweeper.sweep()
    for key, value in backup.items():
        redis.restore(key, 0, value, replace=True)
    np.testing.assert_array_equal(store.weights.rows(named, range(40)), matrix)


def test_a_process_with_no_blobs_or_other_ones_says_so(cluster, blobs_url):
    running = [joined(cluster, url, writes=False) for url in (None, f"{blobs_url}-other")]
    _, named = upload(joined(cluster, blobs_url))
    for store, got in zip(running, ("none", f"{blobs_url}-other, which lacks"), strict=True):
        message = f"--blobs: expected {blobs_url}, .* got {got}"
        with pytest.raises(ConfigurationError, match=message):
            store.weights.rows(named, range(1))
        with pytest.raises(ConfigurationError, match=message):
            joined(cluster, store.blobs.url)


def test_a_folder_can_be_moved_or_mounted_elsewhere(cluster, tmp_path):
    matrix, named = upload(joined(cluster, str(tmp_path / "here")))
    moved = shutil.move(tmp_path / "here", tmp_path / "over there 100%")
    store = joined(cluster, moved.as_uri())
    np.testing.assert_array_equal(store.weights.rows(named, range(40)), matrix)


def test_blobs_can_be_switched_on_in_a_full_redis_whose_weights_stay_readable(cluster, tmp_path):
    matrix, named = upload(joined(cluster, None))
    cluster.redis_client().config_set("maxmemory", 1)
    store = joined(cluster, str(tmp_path / "blobs"))
    np.testing.assert_array_equal(store.weights.rows(named, range(40)), matrix)


@pytest.mark.parametrize(
    "url", ["s3://key:secret@bucket", "s3://bucket?secret", "s3:/b", "gs://b", "file://host/b"]
)
def test_another_kind_of_url_is_refused_and_not_repeated(cluster, url):
    with pytest.raises(ConfigurationError, match="expected s3://BUCKET/PREFIX") as raised:
        Store(cluster.redis_url, url)
    assert "secret" not in str(raised.value)


def test_a_file_is_no_folder(cluster):
    with pytest.raises(ConfigurationError, match="--blobs"):
        joined(cluster, str(cluster.redis.log))


def test_wrong_credentials_are_an_error_at_start_and_an_outage_is_waited_for(
    cluster, s3_url, monkeypatch
):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(ConfigurationError, match="403") as raised:
        joined(cluster, s3_url)
    assert "wrong-secret" not in str(raised.value)
    assert not cluster.redis_client().exists(RECORD)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(UnavailableError, match=f"the blobs at {s3_url} are unavailable"):
        Store(cluster.redis_url, s3_url).blobs.join(writes=True)
