"""How lists are judged, for ours and the peers' alike. It uses nothing of nightrank.

For a date, the truth is the set of items that a user takes in the seven days from it. NDCG@10 is
averaged over the users who have an earlier event and a non-empty truth.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

GAINS = 1 / np.log2(np.arange(10) + 2)


@dataclass(frozen=True)
class Protocol:
    log: pd.DataFrame
    dates: list[str]
    exclude_seen: bool

    def past(self, date):
        return self.log[self.log.time < date]

    def truth(self, date):
        week = self.log[(self.log.time >= date) & (self.log.time < pd.Timestamp(date) + pd.Timedelta(days=7))]
        seen = self.past(date).groupby("user").item.agg(set)
        taken = week[week.user.isin(seen.index)].groupby("user").item.agg(set)
        truth = {user: items - seen[user] if self.exclude_seen else items for user, items in taken.items()}
        return {user: items for user, items in truth.items() if items}


def ndcg(lists, truth):
    """Both map a user to items."""
    gained = [
        sum(gain for gain, item in zip(GAINS, lists[user], strict=False) if item in items)
        for user, items in truth.items()
    ]
    return float(
        np.mean([gain / GAINS[: len(items)].sum() for gain, items in zip(gained, truth.values(), strict=True)])
    )


def load(name, data):
    if name == "online_retail":
        rows = pd.read_csv(Path(data, name, "online_retail.csv.gz"), dtype={"CustomerID": str, "StockCode": str})
        rows = rows[(rows.Quantity > 0) & rows.CustomerID.notna()]
        log = pd.DataFrame({"user": rows.CustomerID, "item": rows.StockCode, "time": pd.to_datetime(rows.InvoiceDate)})
        return Protocol(log, ["2011-09-15", "2011-10-20", "2011-11-24"], exclude_seen=False)
    rows = pd.read_csv(
        Path(data, name, "ratings.dat"), sep="::", engine="python", names=["user", "item", "rating", "time"], dtype=str
    )
    log = rows.assign(time=pd.to_datetime(rows.time.astype(int), unit="s"))
    return Protocol(log, ["2013-06-15", "2013-07-20", "2013-08-24"], exclude_seen=True)
