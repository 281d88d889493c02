"""Diagnoses selection bias: known nodes that are no random sample of the others.

Selection on the inputs (covariate shift), such as labelling the earlier or the busier nodes, leaves the chance of a
label given the evidence as it was, so the labels stand. Selection on the label, as in positive-unlabelled data, puts
the known shares of the labels into every probability. The two are told apart by estimating the true shares.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from relax_core.learn.bias import prevalence, suspects
from relax_core.learn.bias.prevalence import Prevalence
from relax_core.learn.inputs.evidence import best_label
from relax_core.learn.inputs.probabilities import area_under_curve, scaled, softmax
from relax_core.learn.stack.context import Context
from relax_core.task.arrays import NONE, Array

_FEWEST_KNOWN, _FEWEST_UNKNOWN, _MOST_COMPARED, _MOST_COLUMNS = 8, 30, 3000, 16
# How well a discriminant must tell the known nodes from the others, as an area under the curve: as a rule, and where
# a list of cases is likely anyway. It must also be so many standard errors from chance.
_PLAIN, _SUSPECT, _ERRORS = 0.8, 0.65, 4
# The area of a cut-off. Known nodes are clustered if nearness removes this share of the errors.
_CUT_OFF, _BY_NEARNESS = 0.98, 0.25
# A list of cases is likely if one label has this share. It cannot be ruled out if all the others have fewer nodes
# than this, and less than this share.
_LOPSIDED, _FEW_OTHERS, _FEW_SHARE = 0.8, 8, 0.05
# So many of those others must be known before the views can rule it out.
_FEWEST_OTHERS = 5
# A label is over-represented if its estimated share is under this part of its known share. Fewer standard errors
# will do where the known nodes are already seen to differ.
_FAR, _ERRORS_IF_SHIFTED = 0.6, 2
# Such labels matter once they have this much too large a share of the known nodes between them.
_EXCESS = 0.2
# Their probabilities need no correction while they add up to within this share of the nodes of the estimate.
_TOLERANCE = 0.05
# No estimate is taken as less than this part of the known share, since it cannot tell a rare label from none.
_LEAST_PART = 0.05
# From this share of the known nodes, a label is given where there is no evidence. Under this separation, it is weak.
_DEFAULT_SHARE, _WEAK = 0.4, 2 / 3
# Where nothing can be verified, the views have this weight beside the prior: enough to order the nodes.
_FOR_ORDER = 0.2

_SHIFTED = (
    "the known nodes are no random sample: they differ from the others (covariate shift). The labels rest on what "
    "holds among the known nodes, and have no confidence."
)
_OVER_REPRESENTED = (
    "the known labels are no random sample: {} seems far commoner among them than among the other nodes, as in a list "
    "of cases (selection bias). The probabilities are corrected for that, and no label rests on it."
)
_UNVERIFIED = (
    "the known labels may be no random sample, but a list of cases (selection bias), and nothing shows how common {} "
    "is among the other nodes. So it is withheld, and the probabilities give only an order. Add labels drawn at "
    "random, or pass --rank."
)


class Sample(NamedTuple):
    """How the known nodes compare with the others, before any view is made."""

    known: Array  # some of the hidden nodes
    unknown: Array  # some of the nodes that could have been known, and are not
    one_label: bool = False  # whether nearly all the known nodes have one label, and too few have any other
    alike: bool = False  # whether their degrees, columns and nearness to known nodes give no hint which are known
    shifted: bool = False  # whether those plainly tell the two apart
    clustered: bool = False  # whether that nearness, which no view sees, adds much to the rest
    cut_off: bool = False  # whether the rest alone decide who is known, as a date does

    @property
    def is_suspect(self) -> bool:
        return self.shifted or self.one_label


class Bias(NamedTuple):
    """With neither kind of label, it is covariate shift."""

    over_represented: Mapping[int, float]  # labels that the views give too freely, with their estimated shares
    unverified: list[int]  # labels that would be given by default, and whose share cannot be estimated
    note: str


def compare(context: Context) -> Sample:
    folds, counts = context.folds, context.counts
    known, most = folds.known != NONE, counts.max(initial=0)
    if len(folds.hidden) < _FEWEST_KNOWN or len(known) - counts.sum() < max(_FEWEST_UNKNOWN, counts.sum() / 4):
        return Sample(folds.hidden[:0], folds.hidden[:0])
    near, compared = suspects.nearness(context, context.fixed), _comparable(context, known)
    # Where only one side of a graph has labels, that side is what the known nodes are a sample of.
    if (others := compared & ~known).any() and near[folds.hidden, 0].mean() < 0.1 * near[others, 0].mean():
        compared &= (near[:, 0] == 0) & (near[:, 1] > 0)
    hidden, unknown = (
        nodes[:: 1 + len(nodes) // _MOST_COMPARED]
        for nodes in (folds.hidden[compared[folds.hidden]], np.flatnonzero(compared & ~known))
    )
    few = bool(0 < counts.sum() - most < min(_FEW_OTHERS, _FEW_SHARE * counts.sum()))
    if len(hidden) < _FEWEST_KNOWN or len(unknown) < _FEWEST_UNKNOWN:
        return Sample(hidden[:0], unknown[:0], few and context.prior is None)

    rows, is_known = np.append(hidden, unknown), np.repeat([True, False], [len(hidden), len(unknown)])
    own = np.log1p(context.graph.count[rows])[:, None]
    if context.features:
        own = np.hstack([own, context.features.encoded.numbers.values[rows, :_MOST_COLUMNS]])
    area = _told_apart(np.hstack([np.sqrt(near[rows]), own]), is_known)
    errors = (area - 0.5) / np.sqrt((1 / len(hidden) + 1 / len(unknown)) / 12)
    if area < _SUSPECT or errors < _ERRORS:
        return Sample(hidden, unknown, few and context.prior is None, alike=errors < _ERRORS_IF_SHIFTED)
    is_ranking, by_own = context.evidence.task.header.options.rank is not None, _told_apart(own, is_known)
    shifted = bool(area >= _PLAIN or most >= _LOPSIDED * counts.sum() or is_ranking)
    clustered = by_own < _CUT_OFF and area - by_own >= _BY_NEARNESS * (1 - by_own)
    return Sample(hidden, unknown, few, shifted=shifted, clustered=clustered, cut_off=by_own >= _CUT_OFF)


def diagnose(sample: Sample, context: Context, p: Array) -> Bias | None:
    """From the blend's probabilities, in which the known nodes' are out of fold. None for a random sample."""
    if not (len(sample.known) or sample.one_label):
        return None
    known_share, truth = context.counts / context.counts.sum(), context.folds.known[sample.known]
    unknown, shares, unverified = p[sample.unknown], {}, []
    for label in np.flatnonzero(known_share >= _TOLERANCE).tolist():
        scores, share, others = p[sample.known, label], known_share[label], truth != label
        found = prevalence.estimate(scores[~others], scores[others], unknown[:, label])
        takes_all = bool(np.sum(unknown[:, label] > 0.5) >= _LOPSIDED * len(unknown))
        if share >= _DEFAULT_SHARE and not _is_verified(sample, found, int(others.sum()), takes_all):
            unverified.append(label)
        elif found and _is_far_under(share, found, unknown[:, label].mean(), sample):
            # A shift is apt to raise the estimate.
            shares[label] = max(found.share - _ERRORS_IF_SHIFTED * found.error * sample.shifted, _LEAST_PART * share)
    # Estimates by which every label is over-represented contradict one another.
    excess = sum(known_share[label] - share for label, share in shares.items())
    is_excessive = excess >= _EXCESS and len(shares) < np.count_nonzero(known_share)
    if bounds := _bounds(sample, context, unknown):
        # Suspects raise the estimate, so only a low one means anything. Ties do not show which end is the suspect.
        if list(bounds) != list(shares) or not is_excessive:
            unverified += _possible_cases(context.counts)
        shares = {label: min(share, bounds.get(label, 1)) for label, share in shares.items()}

    def named(labels: list[int]) -> str:
        return " or ".join(repr(context.evidence.labels[label]) for label in labels)

    if unverified:
        return Bias({}, withheld := sorted({*unverified, *shares}), _UNVERIFIED.format(named(withheld)))
    if is_excessive:
        # Under covariate shift the shares may differ too, but the probabilities then follow them unaided.
        given = {label: share for label, share in shares.items() if unknown[:, label].mean() > share + _TOLERANCE}
        return Bias(given, [], _OVER_REPRESENTED.format(named(list(given))) if given else _SHIFTED)
    return Bias({}, [], _SHIFTED) if sample.shifted else None


def _bounds(sample: Sample, context: Context, unknown: Array) -> dict[int, float]:
    """For each label whose cleared nodes are suspects, the share of the unknown nodes that it may still be given to.

    Suspects are no measure of the other nodes, so only those count that are nearer to the label than the suspects are.
    """
    if not (sample.shifted or sample.clustered) or sample.cut_off:
        return {}
    counts, to_known, bounds = context.counts, suspects.nearness(context, context.fixed), {}
    for label in _possible_cases(counts):
        if (beyond := suspects.beyond_suspects(context, label, sample.known, sample.unknown, to_known)) is not None:
            bounds[label] = max(np.mean(unknown[:, label] * beyond), _LEAST_PART * counts[label] / counts.sum())
    return bounds


def _possible_cases(counts: Array) -> list[int]:
    """Either of two labels, or the one that most known nodes have."""
    return [*map(int, np.flatnonzero(counts > (counts.sum() / 2 if np.count_nonzero(counts) > 2 else 0)))]


def _is_far_under(known_share: float, found: Prevalence, predicted: float, sample: Sample) -> bool:
    # Covariate shift moves the scores too. That is enough to spoil the estimate of a small share, or from weak views
    # past a cut-off, where no node is known, unless the mean of their probabilities bears it out.
    is_spoilt = sample.cut_off and found.separation < _WEAK and predicted >= _FAR * known_share
    if is_spoilt or (sample.shifted and known_share < _DEFAULT_SHARE):
        return False
    errors = _ERRORS_IF_SHIFTED if sample.shifted else _ERRORS
    return found.share < min(_FAR * known_share, known_share - errors * found.error)


def _is_verified(sample: Sample, found: Prevalence | None, others: int, takes_all: bool) -> bool:
    """Whether a label that many known nodes have may be given on little evidence.

    `others` is the number of known nodes without it; `takes_all`, whether the views give it to nearly every node.
    """
    if found is None:
        return not sample.is_suspect
    least = found.share - _ERRORS_IF_SHIFTED * found.error
    if sample.one_label:
        return (sample.alike or sample.cut_off) and others >= _FEWEST_OTHERS and least > 0.5
    # Weak views can only extrapolate from a cluster. They show it by a share over 1, or by one answer for all.
    return found.separation >= _WEAK or not (sample.clustered and (least > 1 or takes_all))


def correct(bias: Bias, sample: Sample, context: Context, p: Array, label: Array) -> None:
    """In place. Labels that rest on the known shares are withheld, and the nodes keep their order."""
    nodes, evidence = np.flatnonzero(context.last_known()[: len(p)] == NONE), context.evidence
    if bias.over_represented:
        p[nodes] = scaled(p[nodes] * prevalence.matching_factors(p[sample.unknown], bias.over_represented))
        best = best_label(p[nodes])
        # The correction takes the known nodes of each label for typical of it. Where they are not, it gives no label.
        stands = best == label[nodes] if sample.shifted else label[nodes] != NONE
        label[nodes] = np.where(stands, best, NONE)
    elif bias.unverified and len(nodes):
        logits = np.log(p[nodes] + 1e-30)
        p[nodes] = (1 - _FOR_ORDER) * evidence.start()[nodes] + _FOR_ORDER * softmax(logits - logits.mean(axis=0))
        best = best_label(p[nodes])
        stands = (best == label[nodes]) & ~np.isin(best, bias.unverified)
        label[nodes] = np.where(stands | evidence.has_prior[nodes], best, NONE)


def _comparable(context: Context, known: Array) -> Array:
    """The nodes that could have been known: those with edges, and of the known ones' kinds."""
    compared: Array = context.graph.graph.degree > 0
    if kinds := context.evidence.task.kinds:
        compared &= np.isin(kinds.values, kinds.values[known])
    if (columns := context.evidence.task.columns.named) and (filled := np.any([c.filled() for c in columns], axis=0))[
        known
    ].all():
        compared &= filled
    return compared


def _told_apart(inputs: Array, is_known: Array) -> float:
    """The area under the curve of a linear discriminant, with each row scored by one fitted on the other half."""
    inputs = (inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-9)

    def fitted(rows: Array) -> Array:
        groups = [inputs[rows & (is_known == side)] for side in (True, False)]
        centred = [group - group.mean(axis=0) for group in groups]
        within = sum(np.einsum("ka,kb->ab", group, group) / len(group) for group in centred)
        difference = groups[0].mean(axis=0) - groups[1].mean(axis=0)
        weights: Array = np.linalg.solve(within + 0.5 * np.eye(len(difference)), difference)
        return weights

    even = np.arange(len(inputs)) % 2 == 0
    held_out = np.where(even, inputs @ fitted(~even), inputs @ fitted(even))
    return area_under_curve(held_out[is_known], held_out[~is_known])
