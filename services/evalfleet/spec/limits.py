"""The largest job that is accepted. `docs/reference/limits.md` explains each."""

CANDIDATES = 2_000_000
EPISODES = 10_000_000
LISTED_SEEDS = 2_000_000
WEIGHT_BYTES = 4 * 2**30
POLICY_PARAMETERS = 300_000_000
LAYERS = 64
LAYER_WIDTH = 65_536
NEURONS = 4_096
STEPS = 1_000_000_000
BATCH = 65_536
SECONDS = 366 * 24 * 3600
SEED = 2**63 - 1
ENV_KWARGS_BYTES = 64 * 2**10
ENV_KWARGS_DEPTH = 8
SWEEP_BYTES = 8 * 2**20
WRAPPERS = 32
CODE_BYTES = 2**30
MODULE_BYTES = 256 * 2**20
GRAPH_BYTES = 16 * 2**20  # of an ONNX model, less its weights
GRAPH_VALUES = 2**26  # in any one tensor that it computes
VERSION_POLICY_BYTES = 3_500_000
SPACES_BYTES = 3_000_000

# So many fit one request, beside an origin.
MUTATIONS = 1_000_000
RESUME_BYTES = 8 * 2**20
BOOKMARK_BYTES = 3_000_000
REPLAY_BYTES = 2**28  # of one bookmark's actions, unpacked

INFO_VALUES = 32
AGENTS = 256
STATISTICS = 100_000
UNTIL_STOPPED_EPISODES = 1_000_000
# What the service carries of one episode's transitions, and of one job's.
REPORT_BYTES = 30 * 2**20
RESULT_BYTES = 2**30

# With no time limit and no `max_steps`, an episode this long is taken to be endless.
ENDLESS_STEPS = 1_000_000

LISTED_JOBS = 500
QUEUED_JOBS = 10_000
QUEUED_EPISODES = 200_000_000
QUEUE_FULL = (
    f"the queue is full: it holds at most {QUEUED_JOBS:,} jobs and {QUEUED_EPISODES:,} episodes. "
    "Submit again when some have finished"
)

RETENTION_SECONDS = 3600
HISTORY_SECONDS = 30 * 24 * 3600  # A job's summary outlasts its episodes by so long.
LISTED_SUMMARIES = 100_000
# A job whose result has been handed over is dropped early, once this many more have been and
# this long has passed, so that a fast loop does not fill Redis. The time covers a lost reply.
DELIVERED_JOBS = 256
DELIVERED_SECONDS = 30
