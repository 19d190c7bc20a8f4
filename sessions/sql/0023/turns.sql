-- Each of these keeps one plan, which may be made while the tables are empty. `|| ''` and `num_nulls` keep it from
-- walking a partial index, and `OFFSET 0` from joining a whole table. If a session is named twice, the first counts.

-- Several uneventful claims in one statement. Each has a part in the answer: what `claim_in_family` would say, or
-- nothing if it is left to that function, as when its session is locked, a suspect, early, or under a limit.
-- Once the answer holds a megabyte, the rest are claimed without one, and their holders ask again.
CREATE OR REPLACE FUNCTION claim_sessions(
    p_sessions uuid[], p_tokens uuid[], p_workers integer[], p_leases float8[], p_suspect integer
) RETURNS text LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    v_answers text[] := array_fill(''::text, ARRAY[cardinality(p_sessions)]);
    v_room integer := 1000000;
    -- An assignment skips the executor, which PERFORM would start.
    v_setting text := set_config('controlplane.without_deaths', 'on', true);
    taken record;
BEGIN
    FOR taken IN
        UPDATE agent_sessions_session
        SET state = 'running', progress_at = now(), (token, worker_id, lease_until) = (
            SELECT p_tokens[n], p_workers[n], now() + make_interval(secs => p_leases[n])
            FROM array_position(p_sessions, id) AS n)
        WHERE id = ANY(ARRAY(
            SELECT id FROM agent_sessions_session s
            WHERE id = ANY(p_sessions) AND state || '' = 'queued' AND crashes < p_suspect
              AND (start_at IS NULL OR start_at <= now())
              AND (SELECT concurrency IS NULL AND exclusive = '' FROM agent_sessions_workflow
                   WHERE name = s.workflow_id)
              AND (SELECT stopped_at IS NULL FROM agent_sessions_worker
                   WHERE id = p_workers[array_position(p_sessions, s.id)])
            FOR NO KEY UPDATE SKIP LOCKED))
        RETURNING id, root, worker_id, array_position(p_sessions, id) AS n
    LOOP
        v_setting := audit_append(taken.id, 'engine', 'session.claimed', '{"worker":' || taken.worker_id || '}');
        IF v_room > 0 THEN
            v_answers[taken.n] := left(has_fork(taken.root)::text, 1) || session_facts(taken.id);
            v_room := v_room - octet_length(v_answers[taken.n]);
        END IF;
    END LOOP;
    v_setting := set_config('synchronous_commit', 'off', true);  -- as in `claim_session`
    RETURN array_to_string(v_answers, E'\x1e');
END $$;

-- `complete_plainly` for several. `p_endings` has each one's result and the details of its event. The answer has a
-- letter for each: t, or f if it is left to that function, as when it is locked or has a place in a line to give up.
CREATE OR REPLACE FUNCTION complete_sessions(p_sessions uuid[], p_tokens uuid[], p_endings jsonb)
RETURNS text LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    v_answer text := repeat('f', cardinality(p_sessions));
    v_setting text;
    ended record;
    -- Apart from the update, which must see whatever was committed before the locks were taken.
    v_locked uuid[] := ARRAY(
        SELECT id FROM agent_sessions_session
        WHERE id = ANY(p_sessions) AND token = p_tokens[array_position(p_sessions, id)] AND parent_id IS NULL
          AND NOT (cancel_requested OR pause_requested OR rollback OR interrupted)
        FOR NO KEY UPDATE SKIP LOCKED);
BEGIN
    IF v_locked = '{}' THEN
        RETURN v_answer;
    END IF;
    FOR ended IN
        UPDATE agent_sessions_session s
        SET state = 'completed', result = p_endings->(array_position(p_sessions, id) - 1)->>0, ended_at = now(),
            token = NULL, worker_id = NULL, lease_until = NULL
        WHERE id = ANY(v_locked)
          AND (SELECT concurrency IS NULL FROM agent_sessions_workflow WHERE name = s.workflow_id)
          AND NOT EXISTS (SELECT FROM agent_sessions_place WHERE session_id = s.id OFFSET 0)
          AND NOT EXISTS (SELECT FROM agent_sessions_pause
                          WHERE session_id = s.id AND num_nulls(closed_at) = 1 OFFSET 0)
          AND NOT EXISTS (SELECT FROM agent_sessions_checkpoint WHERE session_id = s.id
                          AND kind = 'effect' AND status IN ('running', 'unknown') OFFSET 0)
        RETURNING id, array_position(p_sessions, id) AS n
    LOOP
        v_setting := audit_append(ended.id, 'engine', 'session.completed', p_endings->(ended.n - 1)->>1);
        v_answer := overlay(v_answer PLACING 't' FROM ended.n);
    END LOOP;
    RETURN v_answer;
END $$;
