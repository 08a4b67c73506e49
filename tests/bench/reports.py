"""Gives invented figures to the sweeps' analysis, the merging of results and the servers' proof."""

import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import render, serve, sweeps, targets
from bench.results import Results, Row


def timed(name, suite, **seconds):
    return Row(name, suite, {each: [{"seconds": seconds[each]}] for each in seconds})


def results(rows=(), small_page_rows=(), **setting):
    allocators = ["phalloc", "jemalloc"]
    return Results(setting, allocators, {}, list(rows), list(small_page_rows))


class Sweeps(unittest.TestCase):
    def listed(self, title, **points):
        rows = [
            timed(
                f"sweep/calloc/{size[2:]}", "sweep-sizes", phalloc=ours, jemalloc=peer
            )
            for size, (ours, peer) in points.items()
        ]
        (table,) = [
            each for each in sweeps.tables(results(rows)) if title in each.title
        ]
        return [line[0] for line in table.lines]

    def test_a_step_is_a_jump_that_the_peer_lacks(self):
        steps = self.listed("steps", at4K=(30, 10), at1K=(1, 1), at2K=(10, 10))
        self.assertEqual(steps, ["calloc, 2K to 4K"])

    def test_a_fall_of_the_peer_is_no_step(self):
        self.assertEqual(self.listed("steps", at1K=(9, 9), at2K=(9, 1)), [])

    def test_the_furthest_behind_comes_first(self):
        behind = self.listed("behind", at1K=(2, 1), at2K=(1.1, 1), at4K=(5, 1))
        self.assertEqual(behind, ["calloc/4K", "calloc/1K"])


class Merging(unittest.TestCase):
    def test_a_later_row_prevails_and_settings_add_up(self):
        first = [timed("a", "speed", phalloc=1), timed("b", "speed", phalloc=1)]
        second = [timed("a", "speed", phalloc=2)]
        both = results(first, runs="3").merged(results(second, runs="5"))
        self.assertEqual(
            [row.medians("seconds")["phalloc"] for row in both.rows], [2, 1]
        )
        self.assertEqual(both.setting, {"runs": "3 | 5"})

    def test_runs_without_huge_pages_stay_apart(self):
        usual = results([timed("a", "models", phalloc=1, jemalloc=2)])
        small = results([], [timed("a", "models", phalloc=3, jemalloc=2)])
        with TemporaryDirectory() as directory:
            small.save(Path(directory) / "results.json")
            both = usual.merged(Results.load(Path(directory) / "results.json"))
        found = {
            each.measure: each.finding.met
            for each in targets.judge(both)
            if each.finding
        }
        self.assertEqual(found, {"Models": True, "Models, no huge pages": False})
        self.assertIn("tools, without huge pages", render.markdown(both))


class Bindings(unittest.TestCase):
    def check(self, **files):
        log = "".join(
            f"  7:\tbinding file redis-server [0] to /lib/{file} [0]: normal symbol `{name}'\n"
            for name, file in files.items()
        )
        return serve.binding_fault(log, "redis-server", "/build/ours.so")

    def test_every_call_must_reach_the_preload(self):
        fault = self.check(
            malloc="ours.so", realloc="ours.so", free="ours.so", mallctl="other.so"
        )
        self.assertIsNone(fault)
        for files in (
            {},
            {"malloc": "ours.so", "realloc": "ours.so", "free": "other.so"},
        ):
            self.assertIn("not /build/ours.so", self.check(**files))


unittest.main()
