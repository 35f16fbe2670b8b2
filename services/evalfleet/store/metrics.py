"""What the store counts. Schedulers and evaluators both export it."""

from prometheus_client import Counter, Gauge

FAILOVERS = Counter(
    "evalfleet_redis_failovers", "Times that Redis was found to have failed over or restarted."
)
BLOB_BYTES = Counter("evalfleet_blob_bytes", "Bytes of blobs read and written.", ["direction"])
BLOB_ERRORS = Counter("evalfleet_blob_errors", "Failed calls for blobs.", ["cause"])
for direction in ("read", "written"):
    BLOB_BYTES.labels(direction)
for cause in ("unavailable", "missing", "damaged"):
    BLOB_ERRORS.labels(cause)

# Only a scheduler changes these, and so only a scheduler registers them.
OF_SCHEDULERS = (
    REPLICAS := Gauge("evalfleet_redis_replicas", "Replicas that follow Redis.", registry=None),
    GIVEN_UP := Counter(
        "evalfleet_results_given_up", "Fetched results dropped early to make room.", registry=None
    ),
    REFUSALS := Counter(
        "evalfleet_redis_full_refusals", "Writes refused because Redis was full.", registry=None
    ),
    BLOBS_STORED := Gauge("evalfleet_blob_stored_bytes", "The size of all blobs.", registry=None),
)
