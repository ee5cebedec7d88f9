"""A form's schema. Callers send it and skills store it, so fields may be added but never changed."""

from typing import Self

from pydantic import Field, model_validator

from extensions.browser_agent.json_model import JsonModel, Version

RESOURCE = "schema.json"  # its name among a skill's attachments


class Option(JsonModel):
    value: str
    label: str = ""
    selector: str | None = None  # of a radio button, or a checkbox in a group


class FormField(JsonModel):
    name: str = Field(min_length=1)
    type: str = "text"  # an <input>'s type, "textarea" or "select"
    selector: str = Field(min_length=1)
    label: str = ""
    required: bool = False
    prefilled: bool = False  # so a row may leave it out, even if it is required
    multiple: bool = False
    options: list[Option] | None = None
    pattern: str | None = None
    min: str | None = None
    max: str | None = None
    step: str | None = None
    min_length: int | None = None
    max_length: int | None = None
    autocomplete: str | None = None
    depends_on: list[str] | None = None  # the one thing here that a model may add

    @property
    def is_ticked(self) -> bool:
        """Radio buttons and groups of checkboxes: each option is an element of its own."""
        return self.type == "radio" or (self.type == "checkbox" and self.multiple)

    @property
    def is_open_ended(self) -> bool:
        """A list whose options come and go with another field, so that only the page can tell them."""
        return self.type == "select" and bool(self.depends_on or not self.options)

    @model_validator(mode="after")
    def _has_what_it_needs(self) -> Self:
        if self.is_ticked and not (self.options and all(option.selector for option in self.options)):
            raise ValueError(f"{self.name} needs options, each with a selector")
        return self


class FormSchema(JsonModel):
    version: Version = 1
    url: str
    name: str = ""
    form_selector: str | None = None
    submit_selector: str | None = None  # without one, the form is submitted as Enter would
    fields: list[FormField] = Field(min_length=1)
    notes: str | None = None  # written by a model

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not (self.form_selector or self.submit_selector):
            raise ValueError("give a submitSelector or a formSelector")
        if len({field.name for field in self.fields}) < len(self.fields):
            raise ValueError("two fields have the same name")
        return self

    def in_filling_order(self) -> list[FormField]:
        """The page's order, except that a field waits for those that it depends on."""
        waiting, ordered = list(self.fields), []
        while waiting:
            names = {field.name for field in waiting}
            ready = (field for field in waiting if not names.intersection(field.depends_on or []))
            ordered.append(next(ready, waiting[0]))
            waiting.remove(ordered[-1])
        return ordered
