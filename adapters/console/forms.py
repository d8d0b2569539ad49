"""Reading a posted form, and its fields as text and times."""

from datetime import date, datetime, timedelta

from starlette.datastructures import FormData
from starlette.requests import Request

from dryframe.adapters.typed_numbers import parse_number
from dryframe.engine.times import parse_time
from dryframe.kb.schema.forms import Text, checked
from dryframe.ontology.refusal import Refused

MAX_FORM_BYTES = 256 * 1024  # of a form without files


async def read_form(request: Request, max_bytes: int = MAX_FORM_BYTES) -> FormData:
    """Return the posted form. One that states a length over `max_bytes`, or none, is refused unread."""
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > max_bytes:
        raise Refused(f"This form may hold up to {max_bytes / 2**20:,.4g} MB.")
    return await request.form(max_files=100, max_fields=2000)


def text_field(form: FormData, key: str) -> str:
    """Return a field's text without surrounding spaces. A missing field is empty."""
    return checked(form.get(key, ""), Text, f"The {key}").strip()


def text_fields(form: FormData, key: str) -> list[str]:
    """Return the texts of all fields with this name that are filled in."""
    return [text.strip() for text in checked(form.getlist(key), list[Text], f"The {key}") if text.strip()]


def number_field(form: FormData, key: str, what: str) -> float | None:
    """Return a field's number, with either decimal mark, or None if it is empty."""
    text = text_field(form, key)
    return parse_number(text, what) if text else None


def time_field(form: FormData, key: str) -> datetime | None:
    """Return a field's ISO 8601 time, or None if it is empty."""
    text = text_field(form, key)
    return parse_time(text) if text else None


def parse_end(text: str, *, included: bool) -> datetime:
    """Read the end of a period as people mean it: a date alone takes in that whole day.

    That gives the day's last microsecond if the period has its end `included`, and else the next midnight.
    """
    try:
        last = datetime.combine(date.fromisoformat(text), datetime.max.time())
    except ValueError:
        return parse_time(text)
    return last if included or last.date() == date.max else last + timedelta.resolution


def period_fields(form: FormData) -> dict[str, datetime | None]:
    """Return the fields `start` and `end` as times, by name. A bare date as the end takes in its whole day."""
    end = text_field(form, "end")
    return {"start": time_field(form, "start"), "end": parse_end(end, included=True) if end else None}
