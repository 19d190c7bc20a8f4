-- Take a queued session, or find it again under the token that holds it. Says whether it is now held.
CREATE OR REPLACE FUNCTION claim_session(
    p_session uuid, p_token uuid, p_worker integer, p_lease float8, p_suspect integer
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    s record;
    v_limit integer;
BEGIN
    SELECT state, token, crashes, workflow_id INTO s
    FROM agent_sessions_session WHERE id = p_session FOR NO KEY UPDATE;
    IF NOT FOUND OR s.state <> 'queued' THEN
        RETURN coalesce(s.token = p_token, false);
    END IF;
    IF NOT EXISTS (SELECT FROM agent_sessions_worker WHERE id = p_worker AND stopped_at IS NULL) THEN
        RETURN false;
    END IF;

    IF s.crashes >= p_suspect THEN
        PERFORM pg_advisory_xact_lock(hashtext('controlplane.suspects'), p_worker);
        IF EXISTS (SELECT FROM agent_sessions_session WHERE worker_id = p_worker AND crashes >= p_suspect) THEN
            RETURN false;
        END IF;
    END IF;

    SELECT concurrency INTO v_limit FROM agent_sessions_workflow WHERE name = s.workflow_id;
    IF v_limit IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('controlplane.concurrency'), hashtext(s.workflow_id));
        IF v_limit <= (SELECT count(*) FROM agent_sessions_session
                       WHERE state = 'running' AND workflow_id = s.workflow_id) THEN
            RETURN false;
        END IF;
    END IF;

    UPDATE agent_sessions_session
    SET state = 'running', token = p_token, worker_id = p_worker, progress_at = now(),
        lease_until = now() + make_interval(secs => p_lease)
    WHERE id = p_session;
    PERFORM audit_append(p_session, 'engine', 'session.claimed', '{"worker":' || p_worker || '}');
    -- If a crash loses the claim, its holder is fenced; the holder's first durable write saves it too.
    PERFORM set_config('synchronous_commit', 'off', true);
    RETURN true;
END $$;
