"""Every figure in the sentences about the example shop is that of its files. An unknown kind of sentence fails."""

import re
from collections import Counter
from datetime import timedelta

import polars as pl

from builders import EXAMPLES
from relax_core.explain.rows import topics
from relax_core.explain.rows.recounting import Tables
from relax_core.explain.rows.sentences import Terms, Writer
from relax_core.features.histories.encoder import Histories
from relax_core.features.histories.events import Events
from relax_producer import KnowledgeBase, label_tasks, read_tasks

TIME, CARDS = pl.col("time"), EXAMPLES / "shop/cards.csv"
ROLES = {"link": ["card", "terminal"], "time_column": "time", "label_column": "chargeback", "delay": "7d"}
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
ENTITY = r"([Cc]ard \d+|[Tt]erminal \d+|[Tt]he pair of \w+ \d+ and \w+ \d+)"
COUNT, FIGURE, EARLIER = r"(no|none|[\d,]+)", r"([\d.]+)", r"its ([\d,]+) earlier payments?"


def number(text):
    return 0 if text in ("no", "none") else int(text.replace(",", ""))


def is_rounded(text, value, digits=4):
    """To so many significant digits, and never short of the units. The product keeps numbers in single precision."""
    digits = max(digits, len(f"{value:.0f}"))
    return float(text) in {float(f"{value * error:.{digits}g}") for error in (1 - 1e-6, 1 + 1e-6)}


def of_entity(rows, name):
    return rows.filter(**{link: int(value) for link, value in re.findall(r"(card|terminal) (\d+)", name.lower())})


def known_of(row, earlier, name):
    return of_entity(earlier, name).filter(row["time"] > TIME + timedelta(days=7)).drop_nulls("chargeback")


def of_labels(row, earlier, name, label, hits, last, count):
    return has_labels(known_of(row, earlier, name), label, hits, last, count)


def has_labels(known, label, hits, last, count):
    count = number(count)
    is_whole = known["time"][count - 1] > known["time"][count] if last else count == len(known)
    return is_whole and number(hits) == (known["chargeback"].head(count) == label).sum()


def of_no_labels(row, earlier, name, count):
    return (len(known_of(row, earlier, name)), number(count)) == (0, len(of_entity(earlier, name)))


def of_activity(row, earlier, name, count, recent, days, span, age, unit):
    ages = (row["time"] - of_entity(earlier, name)["time"]).dt.total_seconds()
    return (
        number(count) == len(ages)
        and (not span or number(recent) == (ages <= int(days or 1) * SECONDS[span]).sum())
        and (number(age) == ages[0] // SECONDS[unit] if age else ages.is_empty())
    )


def of_partners(row, earlier, name, different, link, count, partner, is_new):
    theirs = of_entity(earlier, name)[link]
    is_right = not partner or (int(partner), not is_new) == (row[link], row[link] in theirs)
    return is_right and (number(different), number(count)) == (theirs.n_unique(), len(theirs))


def of_amount(row, earlier, amount, side, percent):
    beyond = earlier["amount"] < row["amount"] if side == "above" else earlier["amount"] > row["amount"]
    return float(amount) == row["amount"] and (not side or int(percent) == 100 * beyond.sum() // len(earlier))


def of_usual(row, earlier, amount, ratio, how, name, median, count):
    amounts = of_entity(earlier, name)["amount"]
    times = row["amount"] / amounts.median()
    return (
        (float(amount), number(count)) == (row["amount"], len(amounts))
        and is_rounded(median, amounts.median())
        and is_rounded(ratio or "1", times, 6 if how == "equal to" else 2)
    )


def of_mean(row, earlier, name, mean, count, low, high, latest_mean, latest):
    own = of_entity(earlier, name)
    amounts, latest = own["amount"], latest and number(latest)
    return (
        (number(count), float(low), float(high)) == (len(amounts), amounts.min(), amounts.max())
        and is_rounded(mean, amounts.mean())
        and (not latest or own["time"][latest - 1] > own["time"][latest])
        and (not latest or is_rounded(latest_mean, amounts.head(latest).mean()))
    )


def of_one_amount(row, earlier, name, amount):
    return of_entity(earlier, name)["amount"].to_list() == [float(amount)]


def of_time(row, earlier, time):
    return time == f"{row['time']:%A at %H:%M}"


def of_card(row, earlier, name, column, value):
    return of_entity(pl.read_csv(CARDS), name)[column].cast(str).str.to_lowercase().to_list() == [value.lower()]


def of_card_rows(row, earlier, name, count):
    return number(count) == len(of_entity(pl.read_csv(CARDS), name))


def of_entity_today(row, rows, name, count, first, last):
    days = of_entity(rows, name)["time"].dt.date().cast(str)
    return (number(count), first or last, last) == (len(days), days.min(), days.max())


def of_labels_today(row, rows, name, *figures):
    return has_labels(of_entity(rows, name).drop_nulls("chargeback"), *figures)


LABELS = rf"{ENTITY} had the chargeback “(\w+)” in {COUNT} of its (last )?{COUNT} labelled payments?\."
OF_ROWS = {
    LABELS: of_labels,
    rf"{ENTITY} had no label yet for its {COUNT} payments?\.": of_no_labels,
    rf"{ENTITY} had {COUNT} earlier payments?(?:, {COUNT} of them in the last (?:(\d+) )?(hour|day)s?)?"
    rf"(?:(?:,|; the latest was) {COUNT} (day|hour|minute|second)s? before)?\.": of_activity,
    rf"{ENTITY} had {COUNT} different values? of (\w+) in {EARLIER}"
    r"(?:, and (\d+) was (not )?among them)?\.": of_partners,
    rf"Its amount is {FIGURE}(?:, (above|below) that of (\d+)% of the earlier payments)?\.": of_amount,
    rf"The amount, {FIGURE}, is (?:{FIGURE} times|(close to|equal to)) the usual for {ENTITY} "
    rf"\({FIGURE}, the median of {EARLIER}\)\.": of_usual,
    rf"{ENTITY} had a mean amount of {FIGURE} in {EARLIER} \(from {FIGURE} to {FIGURE}\)"
    rf"(?:, and of {FIGURE} in the last {COUNT})?\.": of_mean,
    rf"{ENTITY} had the amount {FIGURE} in its 1 earlier payment\.": of_one_amount,
    r"Its time is a (\w+ at \d\d:\d\d) UTC\.": of_time,
    rf"{ENTITY} has the (\w+) “?(\w+)”? in cards\.": of_card,
    rf"{ENTITY} has {COUNT} rows? in cards\.": of_card_rows,
}
OF_ENTITIES = {
    LABELS: of_labels_today,
    rf"{ENTITY} has had {COUNT} payments?, (?:from (\S+) to|on) (\S+)\.": of_entity_today,
}
WITH_NO_FIGURE = r"What follows is for and against \w+\.|No column or history moves its score much\."


def recounted(texts, checks, row, rows):
    """The check of each sentence, which has passed it."""
    for text in (text for text in texts if not re.fullmatch(WITH_NO_FIGURE, text)):
        found = [(check, match) for pattern, check in checks.items() if (match := re.fullmatch(pattern, text))]
        assert len(found) == 1, f"There is no recount for: {text}"
        [(check, match)] = found
        assert check(row, rows, *match.groups()), (row, text)
        yield check


def recount_shop(stored, asked):
    """For a sample of the first rows: their pages, their entities' pages, and all that could have been said of them."""
    rows = pl.read_csv(EXAMPLES / "shop/payments.csv", try_parse_dates=True).head(stored)
    rows.write_csv("payments.csv")
    [task] = read_tasks("payments.csv", rows=True, tables={"cards": CARDS}, rank="yes", kb="k", **ROLES)
    label_tasks([task])
    every = [*topics.of_histories(Histories.fit(Events.of(task, task.labels), task.labels))]
    every += [topics.Topic("time"), topics.Topic("column", "amount")]
    writer, kb, checked = (
        Writer(Tables(task, task.labels), Terms("payments", "chargeback")),
        KnowledgeBase("k"),
        Counter(),
    )
    sample = pl.concat(
        [rows.filter(chargeback="yes").sample(asked // 4, seed=0), rows.sample(asked - asked // 4, seed=0)]
    )
    rows = rows.sort("time", descending=True)
    for row in sample.iter_rows(named=True):
        texts = [reason.text for reason in kb.node(row["id"]).reasons]
        if row["chargeback"]:
            assert texts.pop(0) == f"The input labels it {row['chargeback']}."
            texts = [text for text in texts if not text.startswith("It was known as ")]
        node = task.ids.index_of(str(row["id"]))
        possible = {writer.of_row(topic, node, 0, helps) for topic in every for helps in (True, False)}
        checked.update(recounted([*texts, *sorted(possible - {*texts})], OF_ROWS, row, rows.filter(row["time"] > TIME)))
        for link in ROLES["link"]:
            texts = [reason.text for reason in kb.node(f"{link}:{row[link]}").reasons]
            checked.update(recounted(texts, OF_ENTITIES, None, rows))
    return checked


def test_every_figure_is_that_of_the_files():
    assert recount_shop(stored=2500, asked=24).keys() == {*OF_ROWS.values(), *OF_ENTITIES.values()}
