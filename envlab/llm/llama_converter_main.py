"""Runs llama.cpp's converter, whose folder is the first argument, with the other arguments.

The converter knows a tokenizer by the tokens that it gives a sample text, and so refuses each one
with a vocabulary of its own. Here such a tokenizer is known by how it splits a text.
"""

import json
import sys
from importlib import import_module
from typing import Any

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
DIGITS = {"type": "Digits", "individual_digits": True}
PRE_TOKENIZERS = {"gpt-2": [BYTE_LEVEL], "smollm": [DIGITS, BYTE_LEVEL]}  # by llama.cpp's names


def pre_tokenizer(tokenizer: dict[str, Any]) -> str | None:
    """Return llama.cpp's name for how the tokenizer of a `tokenizer.json` splits a text."""
    if tokenizer.get("normalizer"):
        return None
    outer = tokenizer.get("pre_tokenizer") or {}
    steps = [
        {key: value for key, value in step.items() if key != "trim_offsets"}
        for step in outer.get("pretokenizers", [outer])
    ]
    return next((name for name, known in PRE_TOKENIZERS.items() if steps == known), None)


def main() -> None:
    sys.path.insert(0, sys.argv.pop(1))
    converter = import_module("convert_hf_to_gguf")
    text_model = import_module("conversion.base").TextModel
    by_sample = text_model.get_vocab_base_pre

    def by_sample_or_layout(model: Any, tokenizer: Any) -> str:
        try:
            return str(by_sample(model, tokenizer))
        except NotImplementedError:
            name = pre_tokenizer(json.loads(tokenizer.backend_tokenizer.to_str()))
            if name is None:
                raise
            return name

    text_model.get_vocab_base_pre = by_sample_or_layout
    converter.main()


if __name__ == "__main__":
    main()
