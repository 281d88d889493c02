"""A shop's checkout, played from shop/payments.csv against `relax serve`: python examples/checkout.py

It has the first weeks learned. Then it asks about each payment in turn, and reports outcomes a week late.
RELAX_API and RELAX_TOKEN name the server. Running it again counts nothing twice.
"""

import csv
import http.client
import json
import os
import time
from collections import Counter, defaultdict
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import urlsplit

API = urlsplit(os.environ.get("RELAX_API", "http://127.0.0.1:8000/api"))
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('RELAX_TOKEN', '')}"}
ROLES = {"link": ["card", "terminal"], "time_column": "time", "label_column": "chargeback", "delay": "7d"}
FIRST_DAY, DAYS, DELAY = date(2026, 4, 20), 21, timedelta(days=7)
connection = http.client.HTTPConnection(API.netloc, timeout=300)


def post(path, body):
    """Sending again is safe, since an id counts once."""
    for _ in range(30):
        try:
            connection.request("POST", API.path + path, json.dumps(body).encode(), HEADERS)
            response = connection.getresponse()
            answer = json.load(response)
        except (OSError, http.client.HTTPException):
            connection.close()
        else:
            if response.status < 300:
                return answer
            if response.status != 503:
                raise SystemExit(answer["detail"])
        time.sleep(1)
    raise SystemExit(f"{API.geturl()} does not answer.")


def main():
    by_day, outcomes = defaultdict(list), {}
    with Path(__file__).with_name("shop").joinpath("payments.csv").open() as file:
        for row in csv.DictReader(file):
            outcomes[row["id"]] = row.pop("chargeback")
            by_day[date.fromisoformat(row["time"][:10])].append(row | {"amount": float(row["amount"])})

    past = [
        row | {"chargeback": outcomes[row["id"]] if day + DELAY < FIRST_DAY else None}
        for day, rows in by_day.items()
        for row in rows
        if day < FIRST_DAY
    ]
    post("/jobs?wait=280", {"id": "history", "kb": "checkout", "rows": past, "options": {"precision": 0.6}} | ROLES)

    for day in (FIRST_DAY + timedelta(days=k) for k in range(DAYS)):
        counts = Counter()
        for row in by_day[day]:
            answer = post("/kbs/checkout/score", {"rows": [row]})
            counts.update(payments=1, flagged=bool(answer["nodes"][0].get("flagged")))
        post(
            "/kbs/checkout/score", {"nodes": [{"id": r["id"], "label": outcomes[r["id"]]} for r in by_day[day - DELAY]]}
        )
        print(f"{day}: {counts['payments']} payments, {counts['flagged']} flagged, by the model {answer['model']}")


if __name__ == "__main__":
    main()
