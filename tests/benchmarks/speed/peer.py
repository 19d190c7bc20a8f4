"""Runs in the peers' environment: `peer.py NAME CONNINFO`. Takes an order a line, and answers in seconds."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict
from urllib.parse import urlencode
from uuid import uuid4

import work
from psycopg.conninfo import conninfo_to_dict


def dbos(conninfo):
    from dbos import DBOS

    terms = conninfo_to_dict(conninfo)
    url = f"postgresql://{terms['user']}@/{terms['dbname']}?{urlencode({'host': terms['host']})}"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", "enable_otlp": False})
    step = DBOS.step()(work.small)

    @DBOS.step()
    def reply(history):
        return work.message(len(history))

    @DBOS.workflow()
    def steps(count):
        began = time.perf_counter()
        for n in range(count):
            step(n)
        return time.perf_counter() - began

    @DBOS.workflow()
    def conversation(count):
        history = []
        for _ in range(count):
            history.append(reply(history))

    def many(sessions, count):
        began = time.perf_counter()
        for handle in [DBOS.start_workflow(steps, count) for _ in range(sessions)]:
            handle.get_result()
        return time.perf_counter() - began

    DBOS.launch()
    return {"steps": steps, "many": many, "conversation": conversation}


def langgraph(conninfo):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.graph import END, START, StateGraph
    from psycopg_pool import ConnectionPool

    class State(TypedDict):
        n: int
        status: str
        count: int

    saver = PostgresSaver(ConnectionPool(conninfo, max_size=20, kwargs={"autocommit": True}, open=True))
    saver.setup()
    builder = (
        StateGraph(State).add_node("step", lambda state: work.small(state["n"] + 1)).add_edge(START, "step")
    )
    builder.add_conditional_edges("step", lambda state: "step" if state["n"] < state["count"] else END)
    graph = builder.compile(checkpointer=saver)

    def steps(count):
        began = time.perf_counter()
        config = {"configurable": {"thread_id": str(uuid4())}, "recursion_limit": count + 9}
        graph.invoke({"n": 0, "count": count}, config, durability="sync")
        return time.perf_counter() - began

    def many(sessions, count):
        began = time.perf_counter()
        with ThreadPoolExecutor(sessions) as pool:
            list(pool.map(steps, [count] * sessions))
        return time.perf_counter() - began

    return {"steps": steps, "many": many}


if __name__ == "__main__":
    works = {"dbos": dbos, "langgraph": langgraph}[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(works[name](*arguments)), flush=True)
