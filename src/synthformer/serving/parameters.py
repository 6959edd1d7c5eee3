"""The fields of a request. Those that mean nothing to this model, such as `prompt`, are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints
from starlette.datastructures import FormData

from synthformer.serving.errors import invalid
from synthformer.text.hotwords import LONGEST_PHRASE

MOST_KEYWORDS = 2_000

_Phrase = Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_PHRASE)]
_LISTS = ("keywords", "languages", "timestamp_granularities", "include")


class Hints(BaseModel):
    """What an upload and a live session may both say about their speech."""

    model: _Phrase | None = None
    language: _Phrase | None = None
    languages: list[_Phrase] | None = None
    keywords: Annotated[list[_Phrase], Field(max_length=MOST_KEYWORDS)] | None = None

    @property
    def only_language(self) -> str | None:
        """With several to choose from, the model chooses."""
        languages = set(self.languages or ())
        return self.language or (languages.pop() if len(languages) == 1 else None) or None

    def recognizer_options(self) -> dict[str, Any]:
        return {"language": self.only_language, "hotwords": list(filter(None, self.keywords or ()))}


class Parameters(Hints):
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    timestamp_granularities: list[Literal["word", "segment"]] = []
    include: list[Literal["logprobs", "formats"]] = []
    stream: bool = False

    @classmethod
    def of(cls, form: FormData) -> "Parameters":
        fields: dict[str, Any] = {name: value for name, value in form.items() if value != ""}
        for name in _LISTS:
            fields[name] = [value for key in (name, f"{name}[]") for value in form.getlist(key)]
        parameters = cls.model_validate(fields)
        parameters._check_format()
        return parameters

    def _check_format(self) -> None:
        if "word" in self.timestamp_granularities and self.response_format != "verbose_json":
            message = "Word timestamps need response_format='verbose_json'."
            raise invalid(message, "timestamp_granularities")
        if self.stream and self.response_format in ("srt", "vtt"):
            raise invalid(f"response_format={self.response_format!r} cannot be streamed.", "stream")
