"""Stage, Contract and Chain: the stack as data, and the layers that play it."""
