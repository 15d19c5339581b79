from ontogeny._runtime.notes import noted, taking_notes
from ontogeny._schema.base import Assumption, Notice


@taking_notes
def with_notes(read):
    """What `read` returns, the codes of its warnings, and all that it assumed."""
    return read(), [each.code for each in noted(Notice)], " ".join(each.assumed for each in noted(Assumption))
