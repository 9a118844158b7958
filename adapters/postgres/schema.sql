-- Version 1. A released version never changes: a later one is a migration from it.

CREATE TABLE effect_ledger.version (version integer PRIMARY KEY);
INSERT INTO effect_ledger.version VALUES (1);

-- id is a hash of the scope, so a ledger's other rows are still its own if this one is lost.
-- While moved_to names the place that the ledger was copied to, no lease starts.
CREATE TABLE effect_ledger.ledgers (
    id        bigint PRIMARY KEY,
    tenant    text   NOT NULL,
    project   text   NOT NULL,
    subsystem text   NOT NULL,
    moved_to  text,
    keyring   bytea  NOT NULL,
    digest    bytea  NOT NULL GENERATED ALWAYS AS (sha256(keyring)) STORED
);

-- One for each ledger that is open for writing. Every holder column names a lease,
-- or is 0. A lease that has expired is never renewed.
CREATE TABLE effect_ledger.leases (
    id      bigint      PRIMARY KEY,
    ledger  bigint      NOT NULL,
    expires timestamptz NOT NULL
);

-- The end of each segment. A commit names the fence that it was prepared under, so
-- raising the fence stops every commit that is still on its way.
CREATE TABLE effect_ledger.writers (
    ledger bigint NOT NULL,
    writer text   COLLATE "C" NOT NULL,
    count  bigint NOT NULL DEFAULT 0,
    hash   text   NOT NULL DEFAULT '',
    fence  bigint NOT NULL DEFAULT 0,
    holder bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (ledger, writer)
) WITH (fillfactor = 20);

-- line is the signed record, and the only truth. ordinal counts within the effect.
-- claim is n for the record that starts dispatch n (the intent starts 1), and 0 for
-- the first outcome. origin tells a process its own commit from an equal one.
-- An effect's ID hashes its scope, so it is unique across ledgers. The claims' index
-- also finds an effect's records; effects.records hands out the ordinals.
CREATE TABLE effect_ledger.records (
    ledger  bigint  NOT NULL,
    seq     bigint  NOT NULL,
    origin  bigint  NOT NULL,
    ordinal integer NOT NULL,
    claim   integer,
    writer  text    COLLATE "C" NOT NULL,
    effect  text    COLLATE "C" NOT NULL,
    phase   text    NOT NULL,
    line    bytea   NOT NULL,
    PRIMARY KEY (ledger, writer, seq),
    UNIQUE (effect, claim)
) WITH (toast_tuple_target = 8160);

-- An effect's flight lock, and a second witness to how many records it has.
CREATE TABLE effect_ledger.effects (
    ledger  bigint  NOT NULL,
    holder  bigint  NOT NULL DEFAULT 0,
    records integer NOT NULL,
    open    boolean NOT NULL,
    effect  text    COLLATE "C" PRIMARY KEY
);
CREATE INDEX effects_open ON effect_ledger.effects (ledger, effect) WHERE open;

CREATE TABLE effect_ledger.blobs (
    ledger bigint NOT NULL,
    class  text   COLLATE "C" NOT NULL,
    name   text   COLLATE "C" NOT NULL,
    data   bytea  NOT NULL,
    PRIMARY KEY (name, class, ledger)
);
CREATE INDEX blobs_checkpoints ON effect_ledger.blobs (ledger, length(name), name) WHERE class = 'checkpoints';
ALTER TABLE effect_ledger.blobs ALTER data SET STORAGE EXTERNAL;

CREATE TABLE effect_ledger.locks (
    ledger bigint NOT NULL,
    name   text   NOT NULL,
    holder bigint NOT NULL,
    PRIMARY KEY (ledger, name)
);

-- As a trigger, this holds for every write and needs no session state.
CREATE FUNCTION effect_ledger.synchronous() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER synchronous BEFORE INSERT OR UPDATE ON effect_ledger.ledgers EXECUTE FUNCTION effect_ledger.synchronous();
CREATE TRIGGER synchronous BEFORE INSERT OR UPDATE ON effect_ledger.leases EXECUTE FUNCTION effect_ledger.synchronous();
CREATE TRIGGER synchronous BEFORE UPDATE ON effect_ledger.writers EXECUTE FUNCTION effect_ledger.synchronous();
CREATE TRIGGER synchronous BEFORE UPDATE ON effect_ledger.records EXECUTE FUNCTION effect_ledger.synchronous();
CREATE TRIGGER synchronous BEFORE INSERT OR DELETE ON effect_ledger.blobs EXECUTE FUNCTION effect_ledger.synchronous();
CREATE TRIGGER synchronous BEFORE INSERT ON effect_ledger.locks EXECUTE FUNCTION effect_ledger.synchronous();

CREATE FUNCTION effect_ledger.keep() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'an effect that is deleted could run again' USING HINT = 'Purge removes what an effect recorded, and keeps its ID.';
END $$;

CREATE TRIGGER keep BEFORE DELETE OR TRUNCATE ON effect_ledger.effects EXECUTE FUNCTION effect_ledger.keep();

-- Volatile, so that it sees a lease which is newer than its caller's snapshot.
CREATE FUNCTION effect_ledger.live(p_lease bigint) RETURNS boolean LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM effect_ledger.leases WHERE id = p_lease AND expires > clock_timestamp());
END $$;

-- Starts a lease and returns its writer: p_writer if that is free, and otherwise the
-- first free one if p_any, or else NULL. It may be repeated. A ledger that has moved
-- raises object_not_in_prerequisite_state, with the place as its message.
CREATE FUNCTION effect_ledger.enter(p_ledger bigint, p_lease bigint, p_term interval, p_writer text, p_any boolean)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    n integer := 0;
    place text;
BEGIN
    -- A new keyring takes this lock too, so it misses no writer's fence.
    SELECT moved_to INTO place FROM effect_ledger.ledgers WHERE id = p_ledger FOR UPDATE;
    IF place IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = place;
    END IF;
    DELETE FROM effect_ledger.leases WHERE ledger = p_ledger AND expires < clock_timestamp();
    INSERT INTO effect_ledger.leases VALUES (p_lease, p_ledger, clock_timestamp() + p_term)
        ON CONFLICT (id) DO UPDATE SET expires = excluded.expires;
    WHILE p_writer = '' OR EXISTS (
        SELECT FROM effect_ledger.writers
        WHERE ledger = p_ledger AND writer = p_writer AND holder <> p_lease AND effect_ledger.live(holder)
    ) LOOP
        IF NOT p_any THEN
            RETURN NULL;
        END IF;
        p_writer := 'w' || n;
        n := n + 1;
    END LOOP;
    INSERT INTO effect_ledger.writers (ledger, writer, holder) VALUES (p_ledger, p_writer, p_lease)
        ON CONFLICT (ledger, writer) DO UPDATE SET holder = p_lease;
    RETURN p_writer;
END $$;

-- The next three run on every effect. Their plans are cached, perhaps from when the
-- tables were empty, so their settings leave the planner only the index.

-- Returns the records of each effect, by its place in p_effects. Place 0 comes last,
-- with the keyring as its line unless that has p_digest.
CREATE FUNCTION effect_ledger.read(p_ledger bigint, p_digest bytea, p_effects text[])
RETURNS TABLE (place integer, ledger bigint, records integer, holder bigint, held boolean,
               record_ledger bigint, ordinal integer, claim integer, origin bigint, writer text, seq bigint, phase text, line bytea)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT u.place::integer, e.ledger, e.records, e.holder, e.held, r.ledger, r.ordinal, r.claim, r.origin, r.writer, r.seq, r.phase, r.line
    FROM unnest(p_effects) WITH ORDINALITY u (effect, place)
    LEFT JOIN LATERAL (
        SELECT x.*, x.holder <> 0 AND effect_ledger.live(x.holder) AS held FROM effect_ledger.effects x WHERE x.effect = u.effect OFFSET 0
    ) e ON true
    LEFT JOIN LATERAL (SELECT * FROM effect_ledger.records x WHERE x.effect = u.effect OFFSET 0) r ON true;

    SELECT 0, CASE WHEN l.digest IS DISTINCT FROM p_digest THEN l.keyring END
    INTO place, line FROM effect_ledger.ledgers l WHERE l.id = p_ledger;
    IF FOUND THEN
        RETURN NEXT;
    END IF;
END $$;

-- Stores blobs. A result replaces another only while its effect has the p_seen records
-- that the caller saw, so that a late one changes nothing which has been returned since.
CREATE FUNCTION effect_ledger.put(p_ledger bigint, p_classes text[], p_names text[], p_data bytea[], p_seen integer[])
RETURNS void LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    -- Callers that race on one effect can bring the same name.
    INSERT INTO effect_ledger.blobs
    SELECT p_ledger, class, name, coalesce(p_data[max(i)], '')
    FROM unnest(p_classes, p_names) WITH ORDINALITY b (class, name, i) GROUP BY name, class ORDER BY name, class
    ON CONFLICT (name, class, ledger) DO UPDATE SET data = excluded.data
    WHERE excluded.class <> 'results'
       OR p_seen[array_position(p_names, excluded.name)] = (SELECT records FROM effect_ledger.effects WHERE effect = excluded.name);
END $$;

-- Appends one writer's batch, all or nothing, and returns what became of it:
--
--   committed
--   stale      the writer's end or fence has moved
--   lapsed     p_lease has expired
--   changed    a new effect exists, or a known one has other records or another holder
--   duplicate  a record's place is taken, though no writer or effect says so
--
-- New effects are locked before known ones, and each in order, so that two batches
-- cannot deadlock.
CREATE FUNCTION effect_ledger.append(
    p_ledger bigint, p_origin bigint, p_lease bigint,
    p_writer text, p_fence bigint, p_count bigint, p_hash text, p_new_hash text,
    p_new text[],
    p_known text[], p_records integer[], p_holders bigint[], p_new_records integer[], p_new_holders bigint[], p_settled text[],
    p_effects text[], p_ordinals integer[], p_claims integer[], p_phases text[], p_bounds integer[], p_lines bytea)
RETURNS text LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    n integer;
BEGIN
    UPDATE effect_ledger.writers SET count = count + cardinality(p_effects), hash = p_new_hash
    WHERE ledger = p_ledger AND writer = p_writer AND fence = p_fence AND count = p_count AND hash = p_hash;
    IF NOT FOUND THEN
        RETURN 'stale';
    END IF;

    IF cardinality(p_new) > 0 THEN
        INSERT INTO effect_ledger.effects (ledger, holder, records, open, effect)
        SELECT p_ledger, p_lease, 1, true, unnest(p_new) ON CONFLICT DO NOTHING;
        GET DIAGNOSTICS n = ROW_COUNT;
        IF n <> cardinality(p_new) THEN
            RAISE 'changed';
        END IF;
    END IF;

    IF cardinality(p_known) > 0 THEN
        UPDATE effect_ledger.effects
        SET records = p_new_records[array_position(p_known, effect)],
            holder = p_new_holders[array_position(p_known, effect)],
            open = open AND effect <> ALL (p_settled)
        WHERE effect = ANY (p_known)
          AND records = p_records[array_position(p_known, effect)]
          AND holder = p_holders[array_position(p_known, effect)];
        GET DIAGNOSTICS n = ROW_COUNT;
        IF n <> cardinality(p_known) THEN
            RAISE 'changed';
        END IF;
    END IF;

    -- After the waits for row locks, which may have been long.
    IF p_lease <> 0 AND NOT effect_ledger.live(p_lease) THEN
        RAISE 'lapsed';
    END IF;

    INSERT INTO effect_ledger.records (ledger, seq, origin, ordinal, claim, writer, effect, phase, line)
    SELECT p_ledger, p_count + i - 1, p_origin, p_ordinals[i], nullif(p_claims[i], -1), p_writer, p_effects[i], p_phases[i],
           substr(p_lines, p_bounds[i] + 1, p_bounds[i + 1] - p_bounds[i])
    FROM generate_series(1, cardinality(p_effects)) i;
    RETURN 'committed';
EXCEPTION
    WHEN raise_exception THEN RETURN SQLERRM;
    WHEN unique_violation THEN RETURN 'duplicate';
END $$;
