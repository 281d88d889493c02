"""Every figure on the pages of the example week is that of its files. An unknown kind of sentence fails."""

import re
from collections import Counter

import polars as pl

from builders import EXAMPLES
from relax_producer import KnowledgeBase, label_tasks, read_tasks

LOG, OWNERS, SERVICES = (EXAMPLES / f"week{name}.csv" for name in ("", "_owners", "_services"))
WITH_NO_FIGURE = r"Its label rests [a-z ,'’]+\.|It is a close call with “\w+”\.|Its [a-z ]+, taken together\."


class Week:
    """Each method says whether a sentence about a node is true."""

    def __init__(self):
        self.results = label_tasks(read_tasks(LOG, nodes=[OWNERS, SERVICES], task_column="day", kb="k"))
        self.log, self.given = pl.read_csv(LOG), dict(pl.read_csv(OWNERS).rows())
        self.day, self.around = self.log["day"].max(), {}
        self.values = {row["id"]: row for row in pl.read_csv(SERVICES, infer_schema=False).iter_rows(named=True)}
        self.final = dict(self.results.filter(task=self.day).select("node", "label").rows())
        self.today = {(source, target) for _, source, target in self.log.filter(day=self.day).rows()}
        self.past = {(source, target) for day, source, target in self.log.rows() if day < self.day}
        for pair in self.today:
            for node, other in (pair, pair[::-1]):
                self.around.setdefault(node, set()).update({other} - {node})

    def of_value(self, node, name, value):
        return value.lower() == (self.values[node][name] or "empty").lower()

    def of_alike(self, node, name, value, count, low, high, label, hits):
        known = [other for other in self.around if other in self.given and self.values[other][name]]
        within = (lambda v: float(low) <= float(v) <= float(high)) if low else value.__eq__
        alike = [self.given[other] for other in known if within(self.values[other][name])]
        return (value, int(count), int(hits)) == (self.values[node][name], len(alike), alike.count(label))

    def of_words(self, node, name, words):
        return all(word in self.values[node][name].lower() for word in re.findall("“(.+?)”", words))

    def of_neighbour(self, node, how, other, way, state, theirs, label, hits, count):
        edges = self.today if how == "It is linked" else self.past
        ways = {(True, False): "out", (False, True): "in", (True, True): "both ways"}
        found = ways.get(((node, other) in edges, (other, node) in edges))
        actual = self.given.get(other) if state == "known as" else self.final.get(other) or self._usual(other)
        given = [self.given.get(each) for each in self.around.get(other, set()) - {node}]
        return (
            found is not None
            and way in (None, found)
            and theirs in (None, actual)
            and (not label or (int(hits), int(count)) == (given.count(label), len(given)))
        )

    def of_group(self, node, count, total, label, known, is_given):
        group = [other for other in self.around[node] if self.final[other] == label]
        said = int(count or 1), int(total or 1), int(known or bool(is_given))
        return said == (len(group), len(self.around[node]), len(self.given.keys() & group))

    def of_level(self, node, name, value, count, total):
        theirs = [self.values[other][name] for other in self.around[node]]
        return (int(count or 1), int(total or 1)) == (theirs.count(value), len(theirs))

    def of_range(self, node, count, total, name, low, high, middle):
        theirs = sorted(filter(None, (self.values[other][name] for other in self.around[node])), key=float)
        mid = theirs[(len(theirs) - 1) // 2] if middle else None
        said = int(count or total or 1), int(total or 1), low, high or low, middle
        return said == (len(theirs), len(self.around[node]), theirs[0], theirs[-1], mid)

    def of_gaps(self, node, name, total):
        return [self.values[other][name] for other in self.around[node]] == [None] * int(total or 1)

    def of_degree(self, node, count):
        return int(count) == len(self.around[node])

    def of_directions(self, node, out, into):
        others = self.around[node]
        return (int(out), int(into)) == (
            sum((node, other) in self.today for other in others),
            sum((other, node) in self.today for other in others),
        )

    def of_history(self, node, label, times, total, few):
        earlier, total = self._guesses(node), int(total or {"the one": 1, "both": 2}[few])
        return (int(times or total), total) == (earlier.count(label), len(earlier))

    def of_given(self, node, label):
        return self.given[node] == label

    def _guesses(self, node):
        return self.results.filter(pl.col("task") < self.day, node=node, known=False)["label"].drop_nulls().to_list()

    def _usual(self, node):
        return max(sorted(guesses := self._guesses(node)), key=guesses.count, default=None)

    def checks(self):
        where, neighbours = f" in the task {self.day}", r"its (?:(\d+)|one) neighbours?"
        return {
            r"Its (?:column )?(\w+) is “?([\w +#]+)”?\.": self.of_value,
            rf"Its (\w+) is “?(.+?)”?\. Of the (\d+) labelled nodes?{where} with (?:that value|a value from (\S+) to "
            r"(\S+)), the input gives “(\w+)” to (\d+)\.": self.of_alike,
            r"Its column (\w+) has ((?:“[\w ]+”(?:, | and )?)+)\.": self.of_words,
            r"(It is linked|A past task linked it) to (svc\d+)(?: \((in|out|both ways)\))?"
            r"(?:, which is (known as|labelled) “(\w+)”)?\."
            rf"(?: The input gives “(\w+)” to (\d+) of that node's (\d+) "
            rf"other neighbours?{where}\.)?"
            r"(?: Even so, the model finds “\5” likelier without this link\.)?": self.of_neighbour,
            rf"(?:(\d+) of its (\d+) neighbours|Its one neighbour){where} ha\w+ the label “(\w+)”"
            r"(?:,(?: (\d+))?( from the input))?\.": self.of_group,
            rf"The (?:column )?(\w+) is “(.+)” for (?:(\d+) of )?{neighbours}{where}\.": self.of_level,
            rf"The (?:column )?(\w+) is empty for {neighbours}{where}\.": self.of_gaps,
            rf"For (?:(\d+) of )?{neighbours}{where}, the (\w+) is (?:from )?(\d+)(?: to (\d+))?"
            r"(?:, with (\d+) in the middle)?\.": self.of_range,
            rf"It has (\d+) neighbours?{where}\.": self.of_degree,
            rf"It has edges to (\d+) nodes? and from (\d+){where}\.": self.of_directions,
            r"It was “(\w+)” in (?:(?:(\d+) of the|all) (\d+)|(the one|both)) other tasks? "
            r"that labelled it\.": self.of_history,
            r"The input labels it (\w+)\.": self.of_given,
        }


def recount_week(step):
    """For one node in so many: how many sentences of each kind there were."""
    week, kb, checked = Week(), KnowledgeBase("k"), Counter()
    for node in sorted(week.around)[::step]:
        for text in (each.text for each in kb.node(node).reasons if not re.fullmatch(WITH_NO_FIGURE, each.text)):
            found = [(check, match) for form, check in week.checks().items() if (match := re.fullmatch(form, text))]
            assert len(found) == 1, f"There is no recount for: {text}"
            [(check, match)] = found
            assert check(node, *match.groups()), (node, text)
            checked[check.__name__] += 1
    return checked


def test_every_figure_is_that_of_the_files():
    checked = recount_week(step=3)
    assert min(checked[f"of_{kind}"] for kind in ("alike", "neighbour", "group", "level", "history")) >= 10, checked
