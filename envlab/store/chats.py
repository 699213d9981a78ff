"""The chats that a model has read and answered, as its template or its server got them."""

from collections.abc import Sequence

from envlab.core.groups import grouped
from envlab.llm.reply import Chat, Reply
from envlab.store.database import Database, Record


class StoredChat(Record):
    """A chat up to the reply at step `n`. The next step's chat, if there is one, was trimmed."""

    episode: int
    n: int
    chat: Chat


def save(db: Database, episode: int, replies: Sequence[Reply]) -> None:
    """Store each of an episode's chats that the next one does not begin with."""
    chats = [reply.chat for reply in replies]
    rows = [
        {"episode": episode, "n": n, "chat": chat}
        for n, (chat, following) in enumerate(zip(chats, [*chats[1:], None], strict=False), 1)
        if chat and not (following and following.begins_with(chat))
    ]
    if rows:
        db.extend("chat", rows)


def of_episodes(db: Database, ids: list[int]) -> dict[int, list[StoredChat]]:
    """Return the chats of those episodes that have any, in the order of their steps."""
    sql = "FROM chat WHERE list_contains(?::INTEGER[], episode) ORDER BY episode, n"
    return grouped(db.records(StoredChat, sql, ids), lambda stored: stored.episode)
