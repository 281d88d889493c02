"""Ways of speaking that take a side by themselves, and that a model of film reviews misses or reads the wrong way."""

from collections.abc import Mapping

from spacy.tokens import Token

from relax_producer.opinions.grammar.clauses import SUBJECTS
from relax_producer.opinions.grammar.lexicon import is_negated, said_of, sign_of
from relax_producer.opinions.sides.words import FAILURES, FAULTS, words

COSTS = words("price cost fee money")
_MERITS = words("quality life speed resolution capacity performance range value")
_AMOUNTS = dict.fromkeys(words("high long steep"), 1) | dict.fromkeys(words("low short cheap decrease"), -1)
_FUNCTIONS = words("work function start boot load charge connect respond fit last open close shut recognize hold")
_BREAKDOWNS = {
    "go": words("out bad dead blank black wrong"),
    "fall": words("off apart"),
    "come": words("apart loose"),
    "wear": words("out"),
    "give": words("out"),
    "run": words("out"),
    "burn": words("out"),
    "lock": words("up"),
    "act": words("up"),
}
_REPAIRS = words("replace repair reinstall re-install exchange")


def stated(word: Token, opinion_words: Mapping[str, int]) -> int:
    """1 for praise and -1 for a complaint where the wording leaves no doubt, and otherwise 0."""
    return (
        _failure(word)
        or _measure(word)
        or _excess(word, opinion_words)
        or _named(word, opinion_words)
        or _marked(word, opinion_words)
        or _warning(word)
    )


def implied(word: Token, opinion_words: Mapping[str, int]) -> int:
    """Likewise, where it most often means that. "It has no wires" may be praise."""
    is_fault = opinion_words.get(word.lemma_.lower(), 0) < 0
    falls_short = _is_repaired(word) or _is_let_down(word) or (_is_missing(word) and not is_fault)
    return -1 if falls_short else _trouble_with(word)


def is_wished_for(word: Token) -> bool:
    """ "I wish it had a timer", "it needs a longer cord", "it would be nice if the cord were longer"."""
    verb = word.head
    is_more = any(each.tag_ in ("JJR", "RBR") for each in word.subtree if each.i < word.i)
    if word.dep_ == "dobj" and is_more and not (_has(verb, "i", "we", "you") or is_negated(verb)):
        is_owed = _has(verb, "should") or (verb.lemma_ == "use" and _has(verb, "could"))
        if is_owed or (verb.lower_ == "needs" and verb.dep_ != "relcl"):
            return True
    if not (word.dep_ in SUBJECTS or (word.dep_ in ("dobj", "attr") and verb.lemma_ in ("have", "be"))):
        return False
    if verb.dep_ == "ccomp":
        return verb.head.lemma_.lower() == "wish" and not _has(verb, "i", "we", "you", "people")
    is_welcome = _has(verb.head, "nice", "better", "great", "perfect") and _has(verb.head, "would")
    return verb.dep_ == "advcl" and _has(verb, "if") and is_welcome and not is_negated(verb.head)


def _failure(word: Token) -> int:
    """ "It broke", "it stopped working", "it will not start". "It never crashes" is praise."""
    verb = word.head
    if word.dep_ not in SUBJECTS or verb.pos_ != "VERB" or _has(verb, "should"):
        return 0
    lemma = verb.lemma_.lower()
    if lemma in _FUNCTIONS and word.dep_ == "nsubj":
        return -is_negated(verb)
    then = next((child for child in verb.rights if child.dep_ == "xcomp"), verb)
    if lemma in ("keep", "start", "begin"):
        lemma = then.lemma_.lower()
    after = {child.dep_ for child in verb.rights}
    has_failed = (
        (lemma in FAILURES and "prt" not in after)
        or (lemma in ("stop", "quit", "refuse") and then.lemma_.lower() in _FUNCTIONS)
        or any(each.lower_ in _BREAKDOWNS.get(lemma, ()) and not each.n_rights for each in verb.rights)
    )
    if not has_failed or "dobj" in after or verb.dep_ in ("pcomp", "acl") or _has(verb, "to", "case"):
        return 0  # "Without the lid breaking", "in case it breaks"
    return 1 if is_negated(verb) else -1


def _measure(word: Token) -> int:
    """A low price is good, and a low quality bad."""
    lemma = word.lemma_.lower()
    if not (better := (lemma in _MERITS) - (lemma in COSTS)):
        return 0
    if lemma in COSTS and (before := word.left_edge).i and (worth := before.nbor(-1)).lower_ == "worth":
        return -1 if is_negated(worth) else 1
    for said in said_of(word):
        is_compared = said.tag_ == "JJR" and said.dep_ != "acomp"  # "A lower price" may be another's, or a wish.
        if not is_compared and (amount := _AMOUNTS.get(said.lemma_.lower())):
            return better * amount * (-1 if is_negated(said) else 1)
    return 0


def _excess(word: Token, opinion_words: Mapping[str, int]) -> int:
    """ "Too small", "not loud enough"."""
    if word.dep_ not in SUBJECTS:
        return 0
    for said in said_of(word):
        if said.pos_ in ("ADJ", "ADV"):
            is_too = said.i and said.nbor(-1).lower_ == "too" and opinion_words.get(said.lower_, 0) <= 0
            if _has(said, "enough") if is_negated(said) else is_too:
                return -1
    return 0


def _named(word: Token, opinion_words: Mapping[str, int]) -> int:
    """ "The only drawback is the lid", "the best thing is the price", "I have had no trouble with the lid"."""
    if word.dep_ != "attr" or is_negated(word) or word.lemma_.lower() in FAULTS:
        return max(_trouble_with(word), 0)
    for subject in (child for child in word.head.lefts if child.dep_ == "nsubj"):
        if subject.lemma_.lower() in FAULTS and not is_negated(subject):
            return -1
        if subject.lemma_.lower() in ("thing", "part", "feature"):
            return next((sign for each in subject.lefts if (sign := sign_of(each, opinion_words))), 0)
    return 0


def _marked(word: Token, opinion_words: Mapping[str, int]) -> int:
    """ "Comfort: poor, looks: excellent"."""
    after = list(word.doc[word.i + 1 : word.i + 4])
    is_a_mark = after[1:] and after[0].text == ":" and all(each.is_punct for each in after[2:])
    return opinion_words.get(after[1].lower_, 0) if is_a_mark else 0


def _warning(word: Token) -> int:
    """ "Do not buy this kettle", "I would never recommend it"."""
    verb = word.head
    is_advice = verb.tag_ == "VB" and (_has(verb, "would") or not any(each.dep_ in SUBJECTS for each in verb.lefts))
    is_of_buying = word.dep_ == "dobj" and verb.lemma_.lower() in ("buy", "purchase", "recommend")
    return -(is_of_buying and is_advice and _has(word, "this", "these") and is_negated(verb))


def _trouble_with(word: Token) -> int:
    # By position, since the parser hangs "with" from the verb as often as from the noun.
    if word.dep_ == "pobj" and word.head.lower_ in ("with", "about") and word.head.i:
        fault = word.head.nbor(-1)
        if fault.lemma_.lower() in FAULTS or fault.lemma_.lower() == "complain":
            return 1 if is_negated(fault) else -1
    return 0


def _is_repaired(word: Token) -> bool:
    verb = word.head
    if word.dep_ == "dobj" and verb.lower_ in ("installed", "sent", "put") and _has(verb, "they"):
        return _has(word, "new", "another", "replacement")
    if word.dep_ not in ("dobj", *SUBJECTS) or verb.lemma_.lower() not in _REPAIRS or _has(word, "old"):
        return False
    if word.dep_ == "nsubj" and any(child.dep_ == "dobj" for child in verb.rights):
        return False  # This kettle replaced another.
    is_forced = verb.dep_ == "xcomp" and verb.head.lemma_ in ("have", "need")
    is_done = verb.tag_ in ("VBD", "VBN") and not any(child.tag_ in ("MD", "TO") for child in verb.lefts)
    return (is_done or is_forced) and not is_negated(verb.head if is_forced else verb)


def _is_let_down(word: Token) -> bool:
    """It is "a bit warm", "was supposed to last", "could use a trim", "leaves much to be desired"."""
    if word.dep_ not in SUBJECTS:
        return False
    verb = word.head
    after = [each.lower_ for each in word.doc[verb.i + 1 : verb.right_edge.i + 1]]
    return (
        (verb.lower_ == "supposed" and _has(verb, "was", "were"))
        or (verb.lower_ == "use" and _has(verb, "could"))
        or (verb.lemma_ == "leave" and "desired" in after)
        or any(each.tag_ == "JJ" and _has(each, "bit", "little", "tad") for each in said_of(word))
    )


def _is_missing(word: Token) -> bool:
    """ "It lacks a timer", "there is no timer", "it does not come with a timer"."""
    above = word.head.head if word.dep_ == "pobj" else word.head
    lemma = above.lemma_.lower()
    if word.dep_ == "pobj" and word.head.lower_ == "of":
        is_used_up = above.lower_ == "out" and above.head.lemma_ in ("be", "run") and not _has(word, "the")
        return (lemma in ("lack", "absence") or is_used_up) and not is_negated(above.head if is_used_up else above)
    if word.dep_ == "pobj":
        return (lemma, word.head.lower_) == ("come", "with") and is_negated(above) != _has(word, "no")
    if word.dep_ == "dobj" and lemma == "lack":
        return not is_negated(word)
    is_had = word.dep_ == "dobj" and lemma in ("have", "include", "offer") and not _has(above, "i", "we", "you")
    return (is_had or word.dep_ == "ROOT" or (word.dep_ == "attr" and _has(above, "there"))) and is_negated(word)


def _has(word: Token, *children: str) -> bool:
    return any(child.lower_ in children for child in word.children)
