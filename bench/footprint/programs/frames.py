"""A job for pandas, which joins, sorts and groups a table of sales, and keeps only the totals."""

import numpy
import pandas  # type: ignore[import]

from .commands import obey_commands

SALES, CUSTOMERS = 2_000_000, 50_000


def monthly_totals(seed: int) -> object:
    random = numpy.random.default_rng(seed)
    customers = pandas.DataFrame({"region": [f"region {n % 40}" for n in range(CUSTOMERS)]})
    sales = pandas.DataFrame(
        {
            "customer": random.integers(CUSTOMERS, size=SALES),
            "month": random.integers(12, size=SALES),
            "price": random.random(SALES),
            "quantity": random.integers(1, 9, size=SALES),
        }
    )
    joined = sales.join(customers, on="customer").sort_values("month")
    joined["amount"] = joined["price"] * joined["quantity"]
    return joined.groupby(["region", "month"])["amount"].agg(["sum", "mean"])


if __name__ == "__main__":
    totals = [monthly_totals(seed) for seed in range(3)]
    obey_commands()
