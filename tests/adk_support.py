"""Running agents through ADK's own Runner, beside an LlmAgent whose model is scripted."""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types


class ScriptedLlm(BaseLlm):
    """Each reply is a text, a (tool name, arguments) pair or an LlmResponse. The last repeats."""

    model: str = "scripted"
    replies: list = []  # noqa: RUF012 - pydantic copies it
    requests: list = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(llm_request)
        if isinstance(reply, LlmResponse):
            yield reply
            return
        if isinstance(reply, str):
            part = types.Part(text=reply)
        else:
            part = types.Part.from_function_call(name=reply[0], args=reply[1])
        yield LlmResponse(content=types.Content(role="model", parts=[part]))

    @property
    def tool_result(self):
        return self.requests[-1].contents[-1].parts[0].function_response.response


def llm_agent(*replies, name="Boss", **fields):
    return LlmAgent(name=name, model=ScriptedLlm(replies=list(replies)), **fields)


class Chat:
    """One user's session with an agent. `events` holds those of the last turn."""

    def __init__(self, agent, *, state=None, user="ada", session="one", sessions=None, **services):
        app = agent if isinstance(agent, App) else App(name="app", root_agent=agent)
        self.sessions = sessions or InMemorySessionService()
        self.runner = Runner(app=app, session_service=self.sessions, **services)
        self.ids = {"user_id": user, "session_id": session}
        self.first_state = state

    async def asay(self, *parts, **run_options):
        where = {"app_name": self.runner.app_name, **self.ids}
        if not await self.sessions.get_session(**where):
            await self.sessions.create_session(**where, state=self.first_state)
        parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
        message = types.Content(role="user", parts=parts) if parts else None
        self.events = []
        try:
            async for event in self.runner.run_async(
                **self.ids, new_message=message, **run_options
            ):
                self.events.append(event)
        finally:
            self.session = await self.sessions.get_session(**where)
        said = [e.content.parts[0].text for e in self.events if e.content and e.is_final_response()]
        return said[-1] if said else None

    def say(self, *parts, **run_options):
        return asyncio.run(self.asay(*parts, **run_options))

    @property
    def outputs(self):
        return [event.output for event in self.events if event.output is not None]
