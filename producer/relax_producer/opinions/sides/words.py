"""The words with which people judge goods and service. A general list of opinion words is mostly about feelings."""

from collections.abc import Mapping


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FAULTS = words(
    "problem issue trouble complaint drawback downside downfall disadvantage flaw defect fault weakness shortcoming "
    "limitation annoyance gripe disappointment difficulty failure malfunction bug glitch hassle junk nightmare"
)
FAILURES = words(
    "break die crash fail freeze overheat leak jam rattle crack malfunction expire rust stall lag flicker squeak wobble"
)
_BAD = words(
    "flimsy fragile slow sluggish bulky clunky cumbersome noisy blurry grainy fuzzy dim faint unreliable unstable "
    "unusable unresponsive incompatible unavailable unable inaccurate inconsistent inconvenient unsatisfactory "
    "unacceptable mediocre subpar shoddy buggy overpriced expensive pricey vague unclear tedious complicated "
    "frozen stuck poorly slowly outdated loose stiff stale bland soggy inedible laughable criticize"
)
_GOOD = words(
    "sturdy durable reliable stable fast quick responsive sleek crisp sharp quiet compact portable lightweight handy "
    "convenient intuitive simple accurate affordable inexpensive reasonable decent seamless versatile roomy tasty "
    "smooth smoothly quickly flawlessly"
)
# Of a thing, these say what it does or has.
_PLAIN = words(
    "play support share save want allow accept create extend number charge charged pay cut stop block leave "
    "low lower lowest no ease energy alarm alert shoot shot fire credit value help original join reach care "
    "hand matter certain sure yes please thanks"
)


def for_reviews(opinion_words: Mapping[str, int]) -> dict[str, int]:
    kept = {word: sign for word, sign in opinion_words.items() if word not in _PLAIN}
    return kept | dict.fromkeys(FAULTS | FAILURES | _BAD, -1) | dict.fromkeys(_GOOD, 1)
