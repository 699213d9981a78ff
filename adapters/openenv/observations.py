"""The fields of a server's observation, as the text that a policy reads."""

import json
from typing import Any

Fields = dict[str, Any]
# Keys of a reset's metadata. Any other may be part of the task, or else its answer.
TASK_KEYS = (
    *("task", "task_description", "description", "instruction", "instructions", "goal"),
    *("prompt", "question", "problem", "message"),
)
BOOKKEEPING = ("status", "seed", "step", "step_count", "split", "index", "max_steps")


def text_of(fields: Fields) -> str:
    """Return an observation's `text`, or what an MCP tool has said, or else all its fields."""
    match fields:
        case {"text": str(text)} | {"tool_name": _, "error": {"message": str(text)}}:
            return text
        case {"tool_name": _, "result": {"content": [_, *_] as parts}}:
            return "\n".join(part.get("text", "") for part in parts)
    return _lines({key: fields[key] for key in fields if key not in ("metadata", "tool_name")})


def first_text_of(fields: Fields) -> str:
    """Return the text of a reset, with the task that its metadata states."""
    text = text_of(fields)
    metadata = fields.get("metadata") or {}
    stated = {}
    for key, value in metadata.items():
        if key in TASK_KEYS and str(value) not in text:
            stated[key] = value
    return "\n".join(part for part in (text, _lines(stated)) if part)


def unclear_metadata(fields: Fields) -> list[str]:
    """Return the unknown keys of a reset's metadata, if the reset says nothing elsewhere."""
    if text_of(fields).strip():
        return []
    known = (*TASK_KEYS, *BOOKKEEPING)
    return [key for key in fields.get("metadata") or {} if not (key in known or _is_id(key))]


def _is_id(key: str) -> bool:
    return key == "id" or key.endswith("_id")


def _lines(fields: Fields) -> str:
    lines = []
    for key, value in fields.items():
        if value not in (None, "", [], {}):
            written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            lines.append(f"{key}: {written}")
    return "\n".join(lines)
