"""The diagnosis of selection bias: in what way the known nodes are no random sample, and what to do about it.

Selection on the inputs (covariate shift), such as labelling the earlier or the busier nodes, leaves the chance of a
label given the evidence as it was, so the labels stand. Selection on the label puts the known shares of the labels
into every probability. The two are told apart by estimating the true shares.
"""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from relax_core.learn.bias import corrections, prevalence
from relax_core.learn.bias.comparison import (
    FEWEST_UNKNOWN,
    comparison_of,
    has_many_unknown,
    has_suspects,
    is_dense_core,
    significant_area,
)
from relax_core.learn.inputs.evidence import best_label
from relax_core.learn.inputs.probabilities import scaled
from relax_core.learn.stack import past
from relax_core.learn.stack.blend import FEWEST_TO_CALIBRATE, FEWEST_TO_FIT
from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array
from relax_core.task.storable import storable

# How well the known nodes are told from the others, as areas under the curve. A slight difference only starts the
# further checks. A plain one is a shift, as is a likely one where a list of cases is expected. The last is a cut-off.
_SLIGHT, _LIKELY, _PLAIN, _CUT_OFF = 0.6, 0.65, 0.8, 0.98
# Shares of the known nodes. A list of cases is expected if one label has the first. With the second, a label is apt
# to be given where there is no evidence. Over-represented labels matter once they have the third too much in all.
_NEARLY_ALL, _DOMINANT, _EXCESS = 0.8, 0.4, 0.2
_NEGLIGIBLE = 0.05  # as a share, or a difference between two
# Where nothing can be verified, the views have this weight beside the prior: enough to order the nodes.
_FOR_ORDER = 0.2


class Kind(StrEnum):
    """The values are part of the stored format."""

    RANDOM = "random sample"
    COVARIATE_SHIFT = "covariate shift"  # The known nodes differ from the others, but the labels' shares hold.
    LABEL_SHIFT = "label shift"  # Their shares are wrong, but each label's known nodes are typical of it.
    POSITIVE_UNLABELLED = "positive-unlabelled"  # Both: a list of cases, with some cleared nodes.
    UNVERIFIED = "unverified"  # They may be such a list, and the true shares cannot be estimated.
    ONE_LABEL = "one label"  # No two labels are known, so there is nothing to tell apart.
    CORRECTIONS = "corrections"  # They were picked because their priors were wrong.


_OVER_REPRESENTED = (
    "the known labels are no random sample: {label} seems far commoner among them than among the other nodes, as in a "
    "list of cases (selection bias). The probabilities are corrected for that, and no label rests on it."
)
NOTES = {
    Kind.COVARIATE_SHIFT: (
        "the known nodes are no random sample: they differ from the others (covariate shift). The labels rest on what "
        "holds among the known nodes, and have no confidence."
    ),
    Kind.LABEL_SHIFT: _OVER_REPRESENTED,
    Kind.POSITIVE_UNLABELLED: _OVER_REPRESENTED,
    Kind.UNVERIFIED: (
        "the known labels may be no random sample, but a list of cases (selection bias), and nothing shows how common "
        "{label} is among the other nodes. So it is withheld, and the probabilities give only an order. Add labels "
        "drawn at random, or pass --rank."
    ),
    Kind.ONE_LABEL: "only {label} is known, so no other node is labelled. To order them, pass --rank {name}.",
    Kind.CORRECTIONS: (
        "the labels given so far are mostly corrections, so they are not taken as a sample of the other nodes."
    ),
}


@storable("diagnosis")
@dataclass(frozen=True)
class Diagnosis:
    kind: str  # a Kind
    labels: tuple[int, ...] = ()  # those that are over-represented, or unverified
    factors: Array | None = None  # (labels,): what the probabilities are multiplied by, if they are corrected

    def notes(self, names: tuple[str, ...]) -> tuple[str, ...]:
        named = [names[label] for label in self.labels]
        if not (note := NOTES.get(Kind(self.kind))) or ("{label}" in note and not named):
            return ()
        return (note.format(label=" or ".join(map(repr, named)), name="".join(named)),)

    def apply(self, p: Array, label: Array, prior: Array, has_prior: Array) -> tuple[Array, Array]:
        """Corrects probabilities, and withholds labels that rest on the known shares. Each row is on its own.

        `prior` is uniform where there is none.
        """
        if self.factors is None:
            return p, label
        p = scaled((p + np.float32(1e-30)) * self.factors)
        if self.kind == Kind.UNVERIFIED:
            p = (1 - _FOR_ORDER) * prior + _FOR_ORDER * p
        best = best_label(p)
        # The correction takes the known nodes of each label for typical of it. Where they are not, it gives no label.
        stands = label != NONE if self.kind == Kind.LABEL_SHIFT else best == label
        if self.kind == Kind.UNVERIFIED:
            stands = (stands & ~np.isin(best, self.labels)) | has_prior
        return p, np.where(stands, best, np.int16(NONE))


def diagnose(context: Context, p: Array | None = None) -> Diagnosis:
    """`p` is the blend's probabilities, out of fold for the known nodes.

    Without them, this is what shows before any view is fitted: it corrects nothing, and finds no label shift.
    """
    if context.corrected:
        return Diagnosis(Kind.CORRECTIONS)
    return _before_views(context) if p is None else _from_shares(context, p)


def _before_views(context: Context) -> Diagnosis:
    task, evidence, present = context.task, context.evidence, np.flatnonzero(context.all_counts).tolist()
    if (rank := task.header.options.rank) is None and corrections.are_known(evidence, context.memory):
        return Diagnosis(Kind.CORRECTIONS)
    if len(present) < 2 and not _has_guesses(context, bool(present)):
        return Diagnosis(Kind.ONE_LABEL, tuple(present))
    if rank is not None and context.prior is None and np.count_nonzero(context.counts) > 1:
        given = [task.labels[k] for k in np.unique(task.known[task.known != NONE])]
        if given == [rank]:  # The other labels are all pins: verdicts on the top of a ranking.
            return Diagnosis(Kind.POSITIVE_UNLABELLED)
    if _has_few_others(context):
        return Diagnosis(Kind.UNVERIFIED)
    return Diagnosis(Kind.COVARIATE_SHIFT if _is_shifted(context) else Kind.RANDOM)


def _from_shares(context: Context, p: Array) -> Diagnosis:
    comparison, is_shifted, counts = comparison_of(context), _is_shifted(context), context.counts
    is_open = context.last_known()[: len(p)] == NONE
    # A node that was once known has surer scores than any hidden one.
    unknown = comparison.unknown[is_open[comparison.unknown]]
    if len(unknown) >= FEWEST_UNKNOWN:
        shares, unverified = _estimates(context, p[comparison.known], p[unknown])
    else:
        shares, unverified = {}, {int(counts.argmax())} if _has_few_others(context) else set()

    if _may_be_handpicked(context):
        possible = np.flatnonzero(counts > (counts.sum() / 2 if np.count_nonzero(counts) > 2 else 0)).tolist()
        if cases := [label for label in possible if has_suspects(context, comparison, label)]:
            # A tie does not show which end is the suspect. Suspects raise the estimate, so only a low one does.
            unverified.update(cases if cases == list(shares) else possible)
    # Views that overturn the known majority unaided, outside a dense core, may have noticed only the lack of edges.
    commonest = int(counts.argmax())
    if commonest in shares and p[unknown, commonest].mean() < 0.5 and is_dense_core(context):
        unverified.update(np.flatnonzero(counts).tolist())
    if unverified and is_open.any():
        # Each label's log probabilities are centred, which keeps the nodes' order and says nothing of its share.
        centre = np.log(p[is_open] + np.float32(1e-30)).mean(axis=0, dtype=np.float64)
        factors = np.exp(centre.min() - centre).astype(np.float32)
        return Diagnosis(Kind.UNVERIFIED, tuple(sorted({*unverified, *shares})), factors)
    # Under covariate shift the shares may differ too, but the probabilities then follow them unaided.
    if wrong := {label: share for label, share in shares.items() if p[unknown, label].mean() > share + _NEGLIGIBLE}:
        kind = Kind.POSITIVE_UNLABELLED if is_shifted else Kind.LABEL_SHIFT
        return Diagnosis(kind, tuple(wrong), prevalence.matching_factors(p[unknown], wrong))
    return Diagnosis(Kind.COVARIATE_SHIFT if is_shifted or shares else Kind.RANDOM)


def _estimates(context: Context, known: Array, unknown: Array) -> tuple[dict[int, float], set[int]]:
    """The over-represented labels with their true shares, and the unverified ones, from these probabilities."""
    comparison, is_shifted, has_few_others = comparison_of(context), _is_shifted(context), _has_few_others(context)
    known_shares, truth = context.counts / context.counts.sum(), context.folds.known[comparison.known]
    shares, unverified, tests = {}, set(), max(int(np.count_nonzero(known_shares)) - 1, 1)
    # A shift moves the scores too, by enough to spoil the estimate of a small share.
    for label in np.flatnonzero(known_shares >= (_DOMINANT if is_shifted else _NEGLIGIBLE)).tolist():
        scores, share = known[:, label], known_shares[label]
        found = prevalence.estimate(scores[truth == label], scores[truth != label], unknown[:, label])
        # This asks only whether the known nodes look more like the label, so it has power where the views are weak.
        # Among few nodes, an unlucky random sample would pass it, and be corrected by a poor estimate.
        area = significant_area(scores, unknown[:, label], tests) if len(truth) >= FEWEST_TO_CALIBRATE else 0.5
        if found is None:
            if share >= _DOMINANT and (is_shifted or has_few_others or area >= _SLIGHT):
                unverified.add(label)
        elif has_few_others:
            if found.low <= 0.5 or _may_be_handpicked(context):
                unverified.add(label)
        elif found.share + (found.high - found.share) * (1 if is_shifted or area > 0.5 else 2) < share:
            # With no other sign, the margin was doubled.
            # A shift is apt to raise the estimate, and none can tell a rare label from an absent one.
            shares[label] = max(found.low if is_shifted else found.share, _NEGLIGIBLE * share)
    # Estimates by which every label is over-represented contradict one another.
    excess = sum(known_shares[label] - share for label, share in shares.items())
    return shares if excess >= _EXCESS and len(shares) < np.count_nonzero(known_shares) else {}, unverified


def _is_shifted(context: Context) -> bool:
    if (area := comparison_of(context).area) < _LIKELY:
        return False
    counts = context.counts
    return bool(area >= _PLAIN or context.task.header.options.rank or counts.max() >= _NEARLY_ALL * counts.sum())


def _may_be_handpicked(context: Context) -> bool:
    """Whether the known nodes differ from the others, and not by a cut-off in a column such as a date."""
    return comparison_of(context).area >= _SLIGHT and comparison_of(context).by_columns < _CUT_OFF


def _has_few_others(context: Context) -> bool:
    """Whether too few known nodes lack the commonest label to rule out a list of cases. Priors can rule it out."""
    total = context.counts.sum()
    few = 0 < total - context.counts.max() < min(FEWEST_TO_FIT, _NEGLIGIBLE * total)
    return bool(few and has_many_unknown(context) and (context.prior is None or comparison_of(context).area >= _SLIGHT))


def _has_guesses(context: Context, has_label: bool) -> bool:
    """Whether anything but the known labels could tell two labels apart. A ranking needs no second label."""
    evidence, remembered = context.evidence, context.memory.past
    if context.task.header.options.rank is not None:
        return not has_label and (context.prior is not None or len(past.labelled_examples(context)) > 0)
    if evidence.has_prior[evidence.known == NONE].any() or len(evidence.tables) > 1:
        return True
    return bool(remembered and remembered.own.any()) or len(past.labelled_examples(context)) > 0
