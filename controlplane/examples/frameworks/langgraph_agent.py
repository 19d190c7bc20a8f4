"""A LangGraph agent. It refunds with an approval, and then asks a person how to close the ticket."""

from typing import Any

import openai
from langchain_core.messages import convert_to_openai_messages
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

import controlplane as cp
from controlplane.examples.frameworks.desk import INSTRUCTIONS, read_ticket, refund_order
from controlplane.integrations.clients import wrap
from controlplane.integrations.langgraph import Checkpointer, run

client: Any = wrap(openai.OpenAI())
TOOLS = [tool(read_ticket), tool(refund_order)]


def agent(state: MessagesState) -> dict[str, Any]:
    completion = client.chat.completions.create(
        model="gpt-4.1",
        tools=[convert_to_openai_tool(each) for each in TOOLS],
        messages=convert_to_openai_messages([("system", INSTRUCTIONS), *state["messages"]]),
    )
    return {"messages": [{"content": ""} | completion.choices[0].message.to_dict(exclude_none=True)]}


def review(state: MessagesState) -> dict[str, Any]:
    words = interrupt(f"The agent wrote: {state['messages'][-1].text} Add a line?", response_schema=str)
    return {"messages": [("assistant", f"{state['messages'][-1].text} {words}".strip())]}


builder = StateGraph(MessagesState)
builder.add_node(agent)
builder.add_node(review)
builder.add_node("tools", ToolNode(TOOLS, handle_tool_errors=cp.Rejected))
builder.add_edge(START, "agent")
builder.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: "review"})
builder.add_edge("tools", "agent")
graph = builder.compile(checkpointer=Checkpointer())


@cp.workflow(labels="ticket_id")
def langgraph_ticket(ticket_id: str) -> str:
    state = run(graph, {"messages": [("user", f"Handle ticket {ticket_id}.")]})
    return str(state["messages"][-1].text)
