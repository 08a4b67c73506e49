"""Builds orders as nested objects, round-trips them through JSON, and totals them by customer."""

import json
import zlib
from collections import defaultdict

totals: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
for day in range(3):
    orders = [
        {
            "customer": f"customer-{number * 7919 % 5003}",
            "note": "fragile " * (number % 9),
            "lines": [
                {"item": f"item-{(number + line) * 31 % 997}", "cents": number * line + day}
                for line in range(number % 7 + 1)
            ],
        }
        for number in range(12_000)
    ]
    for order in json.loads(json.dumps(orders)):
        totals[order["customer"]] += [(line["item"], line["cents"]) for line in order["lines"]]

report = "\n".join(f"{name} {sorted(lines)[:8]}" for name, lines in sorted(totals.items()))
print(len(totals), zlib.crc32(report.encode()))
