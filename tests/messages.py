"""Hold a message to the facts that it must name, and leave its wording free."""

import re


def names(message, *facts):
    """Whether each fact stands whole in the message: 99 is not found in 999, -99 or 99.5."""
    return all(
        re.search(rf"(?<![\w.-]){re.escape(str(fact))}(?!\w|[.,]\d)", message) for fact in facts
    )


def one_names(notes, *facts):
    """Whether a single note names all the facts."""
    return any(names(note, *facts) for note in notes)
