"""Takes needless steps out of a win, with as few replays as it can."""

from envlab.teachers.search.commands.walking import Move, Walker
from envlab.teachers.search.graph import Node

EXPECTED = 0.8  # the chance of a step that earlier wins have shown to be needed


def shortened(walker: Walker, win: Node) -> Node:
    """Return a win without the steps that it can do without, but for those of an orderly search."""
    moves = walker.moves(win)
    win = _won(walker, [move for move in moves if move.has_effect]) or win
    number = len(win.path) - 2  # the last step wins
    while number >= 0:
        moves = walker.moves(win)
        if not _is_expected(walker, moves[number]) and not _looks_in_vain(moves, number):
            win = _won(walker, [*moves[:number], *moves[number + 1 :]]) or win
        number -= 1
    return win


def _won(walker: Walker, moves: list[Move]) -> Node | None:
    end = walker.graph.reach([move.after.node.action for move in moves])
    return end if walker.graph.is_win(end) else None


def _is_expected(walker: Walker, move: Move) -> bool:
    best = walker.choice(move.before).ranked(walker.experience.preferences)[:1]
    return any(own.command == move.command and own.chance >= EXPECTED for own in best)


def _looks_in_vain(moves: list[Move], number: int) -> bool:
    """Return whether a step opens one thing, and the next opens a later one of its kind."""
    this, following = moves[number], moves[number + 1]
    if not (this.command and following.command and this.reveals and following.reveals):
        return False
    handles = [line.handle for line in following.before.targets]
    earlier = handles[: handles.index(following.command.target.handle)]
    return this.command.sort == following.command.sort and this.command.target.handle in earlier
