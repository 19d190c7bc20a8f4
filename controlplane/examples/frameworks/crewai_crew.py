"""A CrewAI crew of one."""

from crewai import Agent, Crew, Task
from crewai.tools import tool

import controlplane as cp
from controlplane.examples.frameworks.desk import INSTRUCTIONS, read_ticket, refund_order
from controlplane.integrations.crewai import kickoff

clerk = Agent(
    role="Support clerk",
    goal="Settle tickets fairly.",
    backstory=INSTRUCTIONS,
    llm="openai/gpt-4.1",
    tools=[tool(read_ticket), tool(refund_order)],
)
settle = Task(description="Handle ticket {ticket_id}.", expected_output="One sentence.", agent=clerk)
crew = Crew(agents=[clerk], tasks=[settle])


@cp.workflow(labels="ticket_id")
def crewai_ticket(ticket_id: str) -> str:
    return str(kickoff(crew, {"ticket_id": ticket_id}).raw)
