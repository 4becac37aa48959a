"""A typed task."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, overload

from ..frozen import frozen
from ..options.types import SchemaSource, StrPath

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    SchemaT = TypeVar("SchemaT", covariant=True, default=Any)
    GivenT = TypeVar("GivenT", bound=SchemaSource)
else:
    from typing import TypeVar

    SchemaT = TypeVar("SchemaT", covariant=True)


@frozen
class Invocation(Generic[SchemaT]):
    """A task with an input and a validated answer.

        runner.run(Invocation(system_prompt="Greet them.", input={"input": "Ada"}))

    What is left as None comes from the runner's options. With neither `input` nor `input_json`,
    the run directory's input.json is the input.
    """

    run_dir: StrPath | None = None
    system_prompt: str | None = None
    """The instructions, which the option `prompt` gives otherwise."""
    input: Any = None
    """Anything that can be written as JSON, pydantic models and dataclasses included."""
    input_schema: SchemaSource | None = None
    output_schema: SchemaSource | None = None
    input_json: str | None = None
    """The input as JSON text, which is passed on digit for digit."""

    if TYPE_CHECKING:  # The type parameter tells `run` whose output schema applies.

        @overload
        def __init__(
            self: Invocation[None],
            run_dir: StrPath | None = None,
            system_prompt: str | None = None,
            input: Any = None,
            input_schema: SchemaSource | None = None,
            output_schema: None = None,
            input_json: str | None = None,
        ) -> None: ...
        @overload
        def __init__(
            self: Invocation[GivenT],
            run_dir: StrPath | None = None,
            system_prompt: str | None = None,
            input: Any = None,
            input_schema: SchemaSource | None = None,
            output_schema: GivenT | None = None,
            input_json: str | None = None,
        ) -> None: ...
        def __init__(self, *fields: Any, **named: Any) -> None: ...


class PromptOnly(Invocation[Any]):
    """A backend's task that has no input, whatever files the run directory has."""
