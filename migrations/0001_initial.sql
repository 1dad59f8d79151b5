-- Written for PostgreSQL; server/src/database/dialect.rs adapts it to SQLite.
-- Columns are BIGINT, TEXT or BYTEA, which both databases carry alike. Times are milliseconds since 1970, flags are
-- 0 or 1, a TEXT marked "JSON" holds JSON, and a BYTEA marked "packed" holds JSON compressed with zstd.
-- Retention deletes a run with all that is its own, so each column that cascades needs an index.

-- Ties the database to its store, which has an object of this name. It has one row.
CREATE TABLE installation (
    id        BIGINT PRIMARY KEY,
    name      BYTEA NOT NULL,
    has_store BIGINT NOT NULL -- that object has been written
);

CREATE TABLE deliveries (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    guid        TEXT NOT NULL UNIQUE,
    event       TEXT NOT NULL,
    lane        BIGINT NOT NULL, -- GitHub's id of the repository, or 0
    payload     BYTEA NOT NULL,  -- packed
    received_at BIGINT NOT NULL,
    due_at      BIGINT,          -- null once processed or given up
    tries       BIGINT NOT NULL DEFAULT 0,
    error       TEXT             -- of the last try
);
CREATE INDEX deliveries_by_age ON deliveries (received_at);
CREATE INDEX deliveries_due ON deliveries (lane, id) WHERE due_at IS NOT NULL;

CREATE TABLE repositories (
    id             BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    origin         TEXT NOT NULL UNIQUE, -- what stays the same when it is renamed
    name           TEXT NOT NULL,
    default_branch TEXT NOT NULL,
    private        BIGINT NOT NULL,
    installation   BIGINT,               -- null if it is not on GitHub
    url            TEXT NOT NULL,        -- for git
    web_url        TEXT,
    first_seen_at  BIGINT NOT NULL,
    detached       BIGINT NOT NULL DEFAULT 0 -- the App is suspended there, or gone
);

-- Up to when GitHub's list of deliveries has been compared with ours. It has one row.
CREATE TABLE recovery (
    id         BIGINT PRIMARY KEY,
    checked_at BIGINT NOT NULL
);

-- Who made each commit a pull request's head.
CREATE TABLE pushes (
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    pull          BIGINT NOT NULL,
    head_sha      TEXT NOT NULL,
    pusher        TEXT NOT NULL,
    before_sha    TEXT,
    created_at    BIGINT NOT NULL,
    PRIMARY KEY (repository_id, pull, head_sha)
);

CREATE TABLE runs (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    request_key   TEXT NOT NULL UNIQUE, -- so that a replayed delivery makes no second run
    event         TEXT NOT NULL,
    pull          BIGINT,
    git_ref       TEXT NOT NULL,
    branch        TEXT NOT NULL,
    title         TEXT NOT NULL,
    author        TEXT NOT NULL,
    head_sha      TEXT NOT NULL,
    base_sha      TEXT,
    commit_sha    TEXT,
    problems      TEXT NOT NULL,             -- JSON
    warnings      TEXT NOT NULL,             -- JSON
    last_release  TEXT NOT NULL,             -- JSON
    trusted       BIGINT NOT NULL,
    unapproved    TEXT NOT NULL,             -- JSON: the commits for which it has no jobs
    pairing       TEXT NOT NULL,             -- JSON: the pull requests that it depends on
    retired_at    BIGINT,                    -- when a newer run, or the closing of its PR, ended its say
    review_at     BIGINT,                    -- when a decision that its answer rests on runs out
    cancelled     TEXT,                      -- why
    conclusion    TEXT,                      -- the gate's answer, kept for lists
    excused       BIGINT NOT NULL DEFAULT 0, -- that answer rests on a gatekeeper's decision
    waits_for     TEXT,                      -- why it is in the gatekeepers' inbox
    waiting_since BIGINT,
    urgent_until  BIGINT,                    -- till then its jobs go ahead of all others
    created_at    BIGINT NOT NULL,
    ended_at      BIGINT
);
CREATE INDEX runs_by_head ON runs (repository_id, head_sha);
CREATE INDEX runs_by_pull ON runs (repository_id, pull);
CREATE INDEX runs_to_review ON runs (review_at) WHERE review_at IS NOT NULL;
CREATE INDEX runs_of_open_pulls ON runs (repository_id) WHERE retired_at IS NULL AND event = 'pull_request';
CREATE INDEX runs_by_ref ON runs (repository_id, git_ref, id);
CREATE INDEX runs_by_repository ON runs (repository_id, id);
CREATE INDEX runs_by_branch ON runs (branch, id);
CREATE INDEX runs_by_author ON runs (LOWER(author), id);
CREATE INDEX runs_by_event ON runs (event, id);
CREATE INDEX runs_by_conclusion ON runs (conclusion, id);
CREATE INDEX runs_by_age ON runs (created_at);
CREATE INDEX runs_excused ON runs (id) WHERE excused = 1;
CREATE INDEX runs_waiting ON runs (waiting_since, id) WHERE waits_for IS NOT NULL;

CREATE TABLE pipelines (
    run_id   BIGINT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    pipeline BYTEA NOT NULL -- packed: the workflows' text and the event's contexts
);

CREATE TABLE jobs (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id     BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    workflow   TEXT NOT NULL,
    job_key    TEXT NOT NULL,
    name       TEXT NOT NULL,
    check_name TEXT NOT NULL,
    terms      TEXT NOT NULL,             -- JSON: labels, ancestors and strategy
    pools      TEXT NOT NULL,             -- JSON: those that can take it or, once one has, that one
    spec       BYTEA,                     -- packed; null if it never could run
    state      TEXT NOT NULL,
    conclusion TEXT,
    message    TEXT,                      -- why it did not succeed, or why it is being cancelled
    replaced   BIGINT NOT NULL DEFAULT 0, -- it was run again as another job
    aside      BIGINT NOT NULL DEFAULT 0, -- it repeats or bisects a test
    explained  BIGINT NOT NULL DEFAULT 0, -- its findings account for all of its failure
    outputs    TEXT NOT NULL DEFAULT '{}' -- JSON
);
CREATE INDEX jobs_by_run ON jobs (run_id);
CREATE INDEX jobs_by_conclusion ON jobs (conclusion, run_id);

-- A run's place in a concurrency group.
CREATE TABLE turns (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    run_id        BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    name          TEXT NOT NULL, -- the group's
    holder        TEXT NOT NULL, -- which of the run's jobs share it
    manner        TEXT NOT NULL, -- JSON
    state         TEXT NOT NULL,
    cancelled     TEXT           -- why
);
CREATE INDEX turns_by_run ON turns (run_id);
CREATE INDEX turns_by_group ON turns (repository_id, name);

-- What an image's tag, or another repository's ref, stands for in a run.
CREATE TABLE pins (
    run_id BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    kind   TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    PRIMARY KEY (run_id, kind, name)
);
CREATE INDEX pins_by_name ON pins (kind, name, run_id);

CREATE TABLE schedules (
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    cron          TEXT NOT NULL,   -- JSON
    time          BIGINT NOT NULL, -- the next that has no run yet
    due_at        BIGINT NOT NULL, -- later than that after a failure
    PRIMARY KEY (repository_id, cron)
);

-- A queued job has a row for each pool that can run it.
CREATE TABLE queue (
    pool      TEXT NOT NULL,
    job_id    BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    run_id    BIGINT NOT NULL,
    queued_at BIGINT NOT NULL,
    line      TEXT NOT NULL,   -- JSON: whose turn it takes, and what it needs of a worker
    rank      BIGINT NOT NULL, -- lowest first, in its line
    wishes    TEXT NOT NULL,   -- JSON
    PRIMARY KEY (job_id, pool)
);
CREATE INDEX queue_by_rank ON queue (pool, line, rank, job_id);
CREATE INDEX queue_by_run ON queue (run_id, pool);
CREATE INDEX queue_by_age ON queue (queued_at);

CREATE TABLE attempts (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id     BIGINT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    run_id     BIGINT NOT NULL,
    number     BIGINT NOT NULL,
    pool       TEXT NOT NULL,
    worker     TEXT NOT NULL,
    lease      TEXT NOT NULL UNIQUE, -- the hash of its token
    expires_at BIGINT,               -- null once it has ended
    state      TEXT NOT NULL,
    message    TEXT,
    log_bytes  BIGINT NOT NULL DEFAULT 0,
    log_lines  BIGINT NOT NULL DEFAULT 0, -- its line feeds
    log_error  BIGINT,                    -- its first line that reports an error
    log_kept   BIGINT NOT NULL DEFAULT 1,
    is_alone   BIGINT NOT NULL DEFAULT 0, -- it has its worker's machine to itself
    was_fatal  BIGINT NOT NULL DEFAULT 0, -- its worker went silent or fell sick during it
    queued_at  BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at   BIGINT,
    steps      TEXT NOT NULL DEFAULT '[]', -- JSON
    UNIQUE (job_id, number)
);
CREATE INDEX attempts_by_pool ON attempts (pool, run_id);
CREATE INDEX attempts_by_worker ON attempts (worker, run_id);
CREATE INDEX attempts_with_logs ON attempts (ended_at) WHERE log_kept = 1;
CREATE INDEX attempts_alone ON attempts (pool, worker) WHERE is_alone = 1 AND expires_at IS NOT NULL;
CREATE INDEX attempts_by_expiry ON attempts (expires_at) WHERE expires_at IS NOT NULL;

-- A job's GITHUB_TOKEN, until it is revoked: that takes the token itself.
CREATE TABLE job_tokens (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    attempt_id    BIGINT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    token         TEXT NOT NULL,
    expires_at    BIGINT NOT NULL,
    due_at        BIGINT, -- null while the attempt lasts
    tries         BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX job_tokens_by_attempt ON job_tokens (attempt_id);

CREATE TABLE log_chunks (
    attempt_id BIGINT NOT NULL REFERENCES attempts (id) ON DELETE CASCADE,
    start_byte BIGINT NOT NULL,
    end_byte   BIGINT NOT NULL,
    end_line   BIGINT NOT NULL, -- the log's line feeds up to its end
    frame      BYTEA NOT NULL,  -- zstd
    PRIMARY KEY (attempt_id, end_byte)
);
CREATE INDEX log_chunks_by_line ON log_chunks (attempt_id, end_line, end_byte);

-- Where in the store each chunk of a repository's trees is.
CREATE TABLE chunks (
    repository_id BIGINT NOT NULL,
    digest        BYTEA NOT NULL,
    pack          BYTEA NOT NULL,
    start_byte    BIGINT NOT NULL,
    length        BIGINT NOT NULL,
    condemned_at  BIGINT, -- when the collector found that no tree has it
    PRIMARY KEY (repository_id, digest)
);
CREATE INDEX chunks_by_pack ON chunks (pack);

CREATE TABLE trees (
    repository_id BIGINT NOT NULL,
    digest        TEXT NOT NULL,
    object        BYTEA NOT NULL, -- its manifest in the store
    stored_at     BIGINT NOT NULL,
    PRIMARY KEY (repository_id, digest)
);

CREATE TABLE caches (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    scope         TEXT NOT NULL, -- the ref of the run that saved it
    paths         TEXT NOT NULL, -- a digest
    cache_key     TEXT NOT NULL,
    tree          TEXT NOT NULL,
    used_at       BIGINT NOT NULL,
    UNIQUE (repository_id, scope, paths, cache_key)
);
CREATE INDEX caches_by_tree ON caches (tree);

CREATE TABLE publications (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id      BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    job_id      BIGINT NOT NULL,
    name        TEXT NOT NULL,
    tree        TEXT NOT NULL,
    publication TEXT NOT NULL, -- JSON
    model       BYTEA,         -- packed: a toolchain's libraries; null for an artifact
    expired_at  BIGINT
);
CREATE INDEX publications_by_run ON publications (run_id);
CREATE INDEX publications_kept ON publications (tree) WHERE expired_at IS NULL;

-- Other runs' toolchains that a run's jobs ask for with `from:`.
CREATE TABLE loans (
    run_id         BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    asked_for      TEXT NOT NULL,
    publication_id BIGINT NOT NULL REFERENCES publications (id) ON DELETE CASCADE,
    PRIMARY KEY (run_id, asked_for, publication_id)
);
CREATE INDEX loans_by_publication ON loans (publication_id);

-- A job's tests of one suite on one branch, from run to run.
CREATE TABLE series (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    branch        TEXT NOT NULL,
    job           TEXT NOT NULL, -- the name of its check
    suite         TEXT NOT NULL,
    stage         TEXT NOT NULL,
    pool          TEXT NOT NULL,
    used_at       BIGINT NOT NULL,
    UNIQUE (repository_id, branch, job, suite, stage, pool)
);

-- The names of a suite's tests, in pages: crates/results/src/catalogue.rs.
CREATE TABLE catalogues (
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    suite         TEXT NOT NULL,
    page          BIGINT NOT NULL,
    names         BYTEA NOT NULL,
    PRIMARY KEY (repository_id, suite, page)
);

CREATE TABLE test_steps (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id      BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    job_id      BIGINT NOT NULL,
    series_id   BIGINT,        -- null unless it is of a branch's own run, and counts
    step_index  BIGINT NOT NULL,
    suite       TEXT NOT NULL,
    stage       TEXT NOT NULL,
    pool        TEXT NOT NULL,
    place       TEXT,          -- those three together; null for a repeated test, which nothing is compared with
    selectors   TEXT NOT NULL, -- its devices: with `place`, its configuration
    machine     TEXT NOT NULL, -- its image and drivers
    worker      TEXT NOT NULL,
    feature_set TEXT,          -- a digest; null if it printed no feature notes
    failure     TEXT,          -- how its command ended, unless well
    shard       TEXT NOT NULL, -- JSON
    counts      TEXT NOT NULL, -- JSON
    verdicts    BYTEA NOT NULL, -- with `durations` and `outputs`, its results: crates/results/src/sheet.rs
    durations   BYTEA NOT NULL,
    features    BYTEA NOT NULL, -- packed
    record      BYTEA NOT NULL, -- packed: its worker, image, devices, variables and libraries
    retried     BYTEA NOT NULL, -- the failures that a later try replaced: crates/results/src/table.rs
    outputs     BYTEA NOT NULL
);
CREATE INDEX test_steps_by_run ON test_steps (run_id);
CREATE INDEX test_steps_by_configuration ON test_steps (place, selectors, id);
CREATE INDEX test_steps_by_series ON test_steps (series_id, run_id) WHERE series_id IS NOT NULL;
CREATE INDEX test_steps_by_features ON test_steps (feature_set, run_id);

CREATE TABLE feature_sets (
    feature_set TEXT NOT NULL,
    feature     TEXT NOT NULL,
    PRIMARY KEY (feature_set, feature)
);
CREATE INDEX feature_sets_by_feature ON feature_sets (feature, feature_set);

-- How a series' features in one run differ from those in the one before.
CREATE TABLE feature_changes (
    id         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id     BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    series_id  BIGINT NOT NULL,
    feature    TEXT NOT NULL,
    appeared   BIGINT NOT NULL,
    before_sha TEXT NOT NULL
);
CREATE INDEX feature_changes_by_run ON feature_changes (run_id, id);
CREATE INDEX feature_changes_by_feature ON feature_changes (feature, run_id, id);

-- The failures and flakes of trusted runs.
CREATE TABLE failures (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT NOT NULL,
    configuration TEXT NOT NULL,
    test          TEXT NOT NULL,
    signature     TEXT NOT NULL,   -- how it failed; empty if that is unknown
    flaky         BIGINT NOT NULL, -- it passed as well, on the same commit
    step_id       BIGINT NOT NULL REFERENCES test_steps (id) ON DELETE CASCADE,
    run_id        BIGINT NOT NULL,
    created_at    BIGINT NOT NULL
);
CREATE INDEX failures_by_test ON failures (repository_id, test, id);
CREATE INDEX failures_by_step ON failures (step_id);
CREATE INDEX flakes_by_age ON failures (repository_id, created_at, test, run_id) WHERE flaky = 1;

-- The run whose durations divide a group of shards. There is none if nothing was on record.
CREATE TABLE shard_sources (
    run_id        BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    shards        TEXT NOT NULL,
    source_run_id BIGINT,
    pool          TEXT NOT NULL,
    PRIMARY KEY (run_id, shards)
);

CREATE TABLE blames (
    id     BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    blame  TEXT NOT NULL -- JSON
);
CREATE INDEX blames_by_run ON blames (run_id);

CREATE TABLE findings (
    id          BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id      BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    kind        TEXT NOT NULL,
    blocking    BIGINT NOT NULL,
    unrelated   BIGINT NOT NULL, -- it does not look like the change's own fault
    fingerprint TEXT NOT NULL,
    finding     TEXT NOT NULL, -- JSON: all of it
    shared      BIGINT NOT NULL DEFAULT 0, -- more than one job has come upon it
    created_at  BIGINT NOT NULL,
    UNIQUE (run_id, fingerprint)
);
CREATE INDEX findings_by_kind ON findings (kind, run_id);

CREATE TABLE abi_changes (
    id     BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    job_id BIGINT,
    record BYTEA NOT NULL -- packed: what changed in one library, or in one surface's headers
);
CREATE INDEX abi_changes_by_run ON abi_changes (run_id);

-- A merged PR's last run counts for the commit that merged it.
CREATE TABLE merges (
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    commit_sha    TEXT NOT NULL,
    run_id        BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    PRIMARY KEY (repository_id, commit_sha)
);
CREATE INDEX merges_by_run ON merges (run_id);

CREATE TABLE baselines (
    run_id          BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    toolchain       TEXT NOT NULL,
    baseline_run_id BIGINT NOT NULL,
    commit_sha      TEXT NOT NULL,
    distance        BIGINT NOT NULL,
    PRIMARY KEY (run_id, toolchain)
);

-- Rows are only ever added.
CREATE TABLE decisions (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    pull          BIGINT NOT NULL,
    branch        TEXT NOT NULL,               -- the PR's base
    run_id        BIGINT,                      -- the PR's newest run
    comment_id    BIGINT,                      -- negative for a click on a check; null for the dashboard and the API
    actor         TEXT NOT NULL,
    reason        TEXT NOT NULL,
    head_sha      TEXT NOT NULL,
    ruling        TEXT NOT NULL,               -- JSON
    shared_until  BIGINT,                      -- until when it bears on all PRs of the branch
    created_at    BIGINT NOT NULL,
    UNIQUE (repository_id, comment_id)
);
CREATE INDEX decisions_by_pull ON decisions (repository_id, pull);
CREATE INDEX decisions_shared ON decisions (repository_id, shared_until) WHERE shared_until IS NOT NULL;

-- All that people have decided, whole in itself, since it outlives its runs. Rows are only ever added.
CREATE TABLE audit (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT REFERENCES repositories (id), -- null for what was done to a pool
    actor         TEXT NOT NULL,
    action        TEXT NOT NULL,
    via           TEXT NOT NULL,
    pull          BIGINT,
    head_sha      TEXT,
    run_id        BIGINT,
    decision_id   BIGINT,
    created_at    BIGINT NOT NULL,
    summary       TEXT NOT NULL,
    reason        TEXT NOT NULL,
    subjects      TEXT NOT NULL -- JSON
);
CREATE INDEX audit_by_actor ON audit (LOWER(actor), id);
CREATE INDEX audit_by_action ON audit (action, id);
CREATE INDEX audit_by_pull ON audit (pull, id);
CREATE INDEX audit_by_age ON audit (created_at);

-- Its probes are jobs of its run.
CREATE TABLE bisections (
    id     BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id BIGINT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    plan   BYTEA NOT NULL -- packed
);
CREATE INDEX bisections_by_run ON bisections (run_id);

-- A row names something that GitHub shows. Delivery reads that thing's current state.
CREATE TABLE outbox (
    id            BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    subject       TEXT NOT NULL,   -- JSON
    priority      BIGINT NOT NULL, -- lowest first
    version       BIGINT NOT NULL DEFAULT 1,
    due_at        BIGINT,          -- null while GitHub is up to date
    tries         BIGINT NOT NULL DEFAULT 0,
    error         TEXT,
    posted        TEXT NOT NULL,   -- JSON: what GitHub has
    touched_at    BIGINT NOT NULL,
    UNIQUE (repository_id, subject)
);
CREATE INDEX outbox_by_age ON outbox (touched_at);
CREATE INDEX outbox_due ON outbox (priority, id) WHERE due_at IS NOT NULL;

-- Those who have logged in.
CREATE TABLE people (
    id    BIGINT PRIMARY KEY, -- GitHub's
    login TEXT NOT NULL       -- at their last login
);

CREATE TABLE sessions (
    hash       TEXT PRIMARY KEY, -- of the cookie
    person_id  BIGINT NOT NULL REFERENCES people (id),
    expires_at BIGINT NOT NULL
);

CREATE TABLE api_tokens (
    id           BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash         TEXT NOT NULL UNIQUE,
    person_id    BIGINT NOT NULL REFERENCES people (id),
    name         TEXT NOT NULL,
    scopes       TEXT NOT NULL, -- JSON
    repositories TEXT NOT NULL, -- JSON: their ids
    expires_at   BIGINT NOT NULL
);

-- A worker with several slots has a row for each.
CREATE TABLE workers (
    pool              TEXT NOT NULL,
    name              TEXT NOT NULL,
    seen_at           BIGINT NOT NULL,            -- when it was last heard from, give or take one wait
    is_gone           BIGINT NOT NULL DEFAULT 0,  -- it has left since, or a lease of its has run out
    features          TEXT NOT NULL DEFAULT '[]', -- JSON
    profile           TEXT NOT NULL DEFAULT '{}', -- JSON: what else it says of itself
    sickness          TEXT,                       -- JSON: the check that it fails
    quarantined_until BIGINT,                     -- for its losses
    losses            BIGINT NOT NULL DEFAULT 0,  -- the jobs that it has lost since it last reported one
    last_loss         BIGINT,
    machine           TEXT,                       -- JSON: its image and devices, as a trusted test step last found them
    repository_id     BIGINT,                     -- that step's
    PRIMARY KEY (pool, name)
);
CREATE INDEX workers_quarantined ON workers (pool, quarantined_until) WHERE quarantined_until IS NOT NULL;

-- The pools and workers that get no jobs.
CREATE TABLE holds (
    pool       TEXT NOT NULL,
    worker     TEXT NOT NULL, -- empty for all of them
    action     TEXT NOT NULL,
    actor      TEXT NOT NULL,
    reason     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (pool, worker)
);

-- Sums over the jobs that ended in one hour, and in one day.
CREATE TABLE pool_totals (
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    span          BIGINT NOT NULL, -- in milliseconds, as the sums are
    start         BIGINT NOT NULL,
    pool          TEXT NOT NULL,
    jobs          BIGINT NOT NULL,
    passed        BIGINT NOT NULL,
    queued        BIGINT NOT NULL,
    longest_queue BIGINT NOT NULL,
    worked        BIGINT NOT NULL,
    PRIMARY KEY (repository_id, span, start, pool)
);

-- The commits whose workflow runs on GitHub Actions have to be looked at.
CREATE TABLE watched_commits (
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    head_sha      TEXT NOT NULL,
    version       BIGINT NOT NULL DEFAULT 1,
    past_at       BIGINT, -- for an import, when it ran
    due_at        BIGINT, -- null while its import is still being listed, or once given up
    tries         BIGINT NOT NULL DEFAULT 0,
    error         TEXT,
    PRIMARY KEY (repository_id, head_sha)
);

-- What jobs on GitHub's runners have got for their OIDC tokens.
CREATE TABLE passes (
    hash          TEXT PRIMARY KEY,
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    workflow_run  BIGINT NOT NULL, -- GitHub's id
    branch        TEXT NOT NULL,
    started_at    BIGINT NOT NULL,
    expires_at    BIGINT NOT NULL
);

-- What their steps have reported. It counts once a job's log names it.
CREATE TABLE records (
    repository_id BIGINT NOT NULL REFERENCES repositories (id),
    workflow_run  BIGINT NOT NULL,
    name          TEXT NOT NULL,
    subject       TEXT NOT NULL, -- the toolchain or the build stage that later jobs know it as
    tree          TEXT,
    created_at    BIGINT NOT NULL,
    record        BYTEA NOT NULL, -- packed
    PRIMARY KEY (repository_id, workflow_run, name)
);
CREATE INDEX records_by_tree ON records (tree) WHERE tree IS NOT NULL;
CREATE INDEX records_by_age ON records (created_at);
