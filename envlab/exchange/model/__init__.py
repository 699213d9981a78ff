"""A session's trained model as a folder, with all that it takes to serve it elsewhere."""

import json
from pathlib import Path

from envlab import store
from envlab.core.errors import InputError
from envlab.exchange.written import Written
from envlab.store import Reader

FILES = ("model.gguf", "Modelfile", "system.txt", "tools.json", "peft", "README.md")
SIGNATURE = "<!-- Written by envlab export. Another export replaces the files that it lists. -->"


def folder(read: Reader, path: Path) -> Written:
    """Write the merged model, its LoRA, its prompt and its card."""
    from envlab.exchange.model import card, ollama, serving
    from envlab.llm import merging, peft_folder

    trained = read(store.loras.result)
    if trained is None:
        raise InputError(
            "This session has trained no model. Run `envlab eval` on a recipe with "
            'learn.by = "imitation" first.'
        )
    if not trained.lora.is_file():
        raise InputError(f"{trained.lora} is gone. `envlab eval` on the session trains it again.")
    served = serving.of_session(read)
    base = peft_folder.base_of(served.policy.model)
    path.mkdir()
    merging.merge(base.gguf, trained.lora, served.metadata, path / "model.gguf")
    peft_folder.write(trained.lora, base, served.base_name, path / "peft")
    template = ollama.template_of(served)
    texts = {
        "Modelfile": ollama.modelfile(served, template),
        "system.txt": served.system,
        "tools.json": json.dumps(served.tools, indent=2, ensure_ascii=False) + "\n",
        "README.md": f"{card.text(read, trained, served, template)}\n{SIGNATURE}\n",
    }
    if served.template:
        texts["peft/chat_template.jinja"] = served.template
    for name, text in texts.items():
        (path / name).write_text(text, encoding="utf-8")
    note = "The model's README.md has its figures, and the commands that serve it."
    return Written("model", 1, [note])


def require_replaceable(out: Path) -> None:
    """Raise `InputError` if a folder has files of these names that no export has written."""
    card = out / "README.md"
    if card.is_file() and SIGNATURE.encode() in card.read_bytes():
        return
    for name in FILES:
        if (out / name).exists():
            raise InputError(f"{out / name} would be replaced. Export to a new folder.")
