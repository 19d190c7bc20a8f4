-- A session's own part of its snapshot, as `snapshot.py` reads it. A short journal comes along, so that
-- most turns need no other query; a long one is quicker to read as rows.
-- Pauses and signals are ordered by expressions, or a plan made on empty tables may walk a whole index for its order.
CREATE OR REPLACE FUNCTION session_facts(p_session uuid) RETURNS text LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN (
        SELECT json_build_array(
            workflow_id, input, extract(epoch FROM clock_timestamp()), coalesce(worker_id, 0), wakeups,
            cancel_requested, rollback, overrides, inherited,
            (SELECT json_agg(json_build_array(id, key, reason, choice, value, note, decided_by, position)
                             ORDER BY opened_at + interval '0')
             FROM agent_sessions_pause WHERE session_id = s.id AND NOT applied),
            (SELECT json_agg(json_build_array(id, name, value) ORDER BY id + 0)
             FROM agent_sessions_signal WHERE session_id = s.id AND taken_by IS NULL),
            (SELECT json_agg(json_build_array(key, attempt, outcome, extract(epoch FROM at), result, error))
             FROM agent_sessions_lateresult WHERE session_id = s.id),
            -- Only the first release needs these deaths, for which every checkpoint is read.
            CASE WHEN current_setting('controlplane.without_deaths', true) IS DISTINCT FROM 'on' THEN
            (SELECT json_agg(json_build_array(id, date_part('epoch', stopped_at)))
             FROM agent_sessions_worker WHERE stopped_at IS NOT NULL AND NOT remote AND id = ANY(ARRAY(
                SELECT (jsonb_array_elements(attempts)->>'worker')::integer FROM agent_sessions_checkpoint
                WHERE session_id = s.id AND status NOT IN ('done', 'raised')))) END,
            EXISTS (SELECT FROM agent_sessions_blob WHERE session_id = s.id),
            CASE WHEN steps <= 50 THEN json_build_array(
                (SELECT json_agg(json_build_array(
                    position, key, name, kind, status, arguments, date_part('epoch', started_at), revision,
                    approved, result, promise, date_part('epoch', ended_at), attempts, facts) ORDER BY position)
                 FROM agent_sessions_checkpoint WHERE session_id = s.id),
                (SELECT json_agg(json_build_array(number, (extract(epoch FROM at) * 1000000)::bigint, actor,
                                                  action, details, encode(hash, 'hex')) ORDER BY number)
                 FROM audit_event WHERE chain = s.id))
            END)::text
        FROM agent_sessions_session s WHERE id = p_session);
END $$;

-- What `claim_session` answers, after one letter that says whether the session's family has a fork: t or f.
CREATE OR REPLACE FUNCTION claim_in_family(
    p_session uuid, p_token uuid, p_worker integer, p_lease float8, p_suspect integer
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    v_setting text := set_config('controlplane.without_deaths', 'on', true);
    v_facts text := claim_session(p_session, p_token, p_worker, p_lease, p_suspect);
BEGIN
    RETURN (SELECT left(has_fork(root)::text, 1) FROM agent_sessions_session WHERE id = p_session) || v_facts;
END $$;
