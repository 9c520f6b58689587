"""How the forecaster reads times, series, totals and missing values."""

import json
import random
import statistics
from datetime import datetime, timedelta, timezone

from harness import ToolCase, execute

START = datetime(2023, 1, 1)
LOADS = [100 + 4 * day + day * day % 7 for day in range(60)]
DAYS = [START + timedelta(days=day) for day in range(60)]


def table(header, rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows])


def dated(times, pattern="%Y-%m-%d", values=LOADS):
    return [[time.strftime(pattern), value] for time, value in zip(times, values, strict=False)]


def baseline(values, rows):
    return statistics.mean((values[row] - values[row - 1]) ** 2 for row in rows)


class ForecastCase(ToolCase):
    TRAIN = ("train", "model.fbs", "--data=load.csv")

    def setUp(self):
        super().setUp()
        settings = ("target=load", "hidden=8", "steps=4", "batch=4", "epochs=5")
        self.ok("lmc", "new", "forecaster", "-o", "model.fbs", *(f"--set={s}" for s in settings))
        self.write("load.csv", table("date,load", dated(DAYS)))

    def start(self):
        """Trains on the clean file, and keeps what `eval` makes of it."""
        self.trained = self.result(*self.TRAIN, "--out=run")
        self.ok("lmc", "compile", "run", "-o", "run.plan")
        self.clean = self.result("eval", "run.plan", "--data=load.csv")
        self.assertAlmostEqual(self.clean["baseline_mse"], baseline(LOADS, range(4, 60)))

    def read_with(self, command, content, *words):
        self.write("other.csv", content)
        done = self.ok("lmrun", command, "run.plan", "--data=other.csv", "--json", *words)
        self.log = done.stderr
        return json.loads(done.stdout)

    def assert_clean(self, content, *words):
        self.assertEqual(self.read_with("eval", content, *words), self.clean)

    def assert_refused(self, pattern, content, command="eval"):
        self.write("other.csv", content)
        self.refused(pattern, "lmrun", command, "run.plan", "--data=other.csv")


class ForecastTimesTest(ForecastCase):
    def test_any_format_and_order_give_the_clean_result(self):
        self.start()
        hours = [START + timedelta(days=12, hours=7 * i) for i in range(60)]
        months = [datetime(1966 + i // 12, i % 12 + 1, 1) for i in range(60)]
        moments = [START + timedelta(milliseconds=250 * i) for i in range(60)]
        zones = [
            hour.replace(tzinfo=timezone.utc).astimezone(timezone(timedelta(hours=i % 3 * 5.5 - 4)))
            for i, hour in enumerate(hours)
        ]
        days = ("%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%-m/%-d", "%-m/%-d/%y", "%d.%m.%y")
        named = ('"%b %d, %Y"', "%-d %B %Y", "%d-%b-%y", '"%A, %B %-d, %Y"', "%Y%m%d")
        clocks = ("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %-H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y%m%d%H")
        cases = [("date", dated(DAYS, pattern)) for pattern in days + named]
        cases += [("when", dated(hours, pattern)) for pattern in clocks[:3]]
        cases += [("month", dated(months, p)) for p in ("%Y-%m", "%b-%y", "%B %Y", "%m/%Y")]
        cases += [
            ("date", dated(hours, clocks[3])),
            ("at", dated(moments, "%Y-%m-%d %H:%M:%S.%f")),
            ("time", dated(moments, "%H:%M:%S.%f")),
            ("at", dated(zones, "%Y-%m-%dT%H:%M%z")),
            ("at", [[time.isoformat(), load] for time, load in zip(zones, LOADS, strict=True)]),
            ("Date,Time", dated(hours, "%d/%m/%Y,%-I:%M %p")),
            ("date,hour", dated(hours, "%Y-%m-%d,%-H")),
            ("year,month,day,hour", dated(hours, "%Y,%-m,%-d,%-H")),
            ("Year,Month", dated(months, "%Y,%b")),
            ("start,end", dated(DAYS, "%Y-%m-%d,%Y-%m-%d 23:59")),
            ("timestamp", dated(hours, "%s000")),
            ("week", dated([START + timedelta(weeks=i) for i in range(60)], "%G-W%V")),
            ("quarter", [[f"{2000 + i // 4}Q{i % 4 + 1}", x] for i, x in enumerate(LOADS)]),
            ("day", list(enumerate(LOADS))),
            ("fecha", dated(DAYS, "%Y%m%d")),
            ("at", dated(hours, "%s000")),
            ("Jahr", list(enumerate(LOADS, 1960))),
            ("year,quarter", [[2000 + i // 4, f"Q{i % 4 + 1}", x] for i, x in enumerate(LOADS)]),
            ("year,week", [[2000 + i // 52, i % 52 + 1, x] for i, x in enumerate(LOADS, 30)]),
            ("year,doy", dated([day - timedelta(days=9) for day in DAYS], "%Y,%-j")),
            ("day,hour", [[i // 24, i % 24, x] for i, x in enumerate(LOADS)]),
            ("exported,day", [["2024-01-01", i, x] for i, x in enumerate(LOADS)]),
            ("time (s)", [[f'"{i / 8}"'.replace(".", ","), x] for i, x in enumerate(LOADS)]),
        ]
        for header, rows in cases:
            with self.subTest(rows[0][0]):
                mixed = random.Random(0).sample(rows, len(rows))
                self.assert_clean(table(f"load,{header}", [[x, *at] for *at, x in mixed]))

    def test_training_and_forecasts_do_not_depend_on_the_order(self):
        self.start()
        forecast = self.result("predict", "run", "--data=load.csv")
        self.assertAlmostEqual(forecast["forecast"], 344, delta=8)
        self.write("load.csv", table("date,load", dated(DAYS, "%d/%m/%Y")[::-1]))
        self.result(*self.TRAIN, "--out=backward")
        self.assertEqual(*(self.read(f"{r}/weights.safetensors") for r in ("run", "backward")))
        self.assertEqual(self.result("predict", "backward", "--data=load.csv"), forecast)

        # The training data's format settles that of a file which leaves it open.
        self.write("open.csv", table("date,load", dated(DAYS[:10], "%d/%m/%Y", LOADS[50:])))
        self.assertEqual(self.result("predict", "backward", "--data=open.csv"), forecast)

    def test_asks_where_a_file_leaves_it_open(self):
        self.start()
        months = [datetime(2000 + i // 12, i % 12 + 1, 1) for i in range(60)]
        firsts = table("date,load", dated(months, "%d/%m/%Y")[::-1])
        self.assert_refused("day-first or month-first.*--set dates=day-first", firsts)
        self.assert_clean(firsts, "--set=dates=day-first")

        rows = dated(DAYS)
        twice = [[a[0], b[0], a[1]] for a, b in zip(rows, rows[::-1], strict=True)]
        self.assert_refused("either 'sold' or 'paid'.*--set time=", table("sold,paid,load", twice))
        self.assert_clean(table("sold,paid,load", twice), "--set=time=sold")

        for pattern, cell in {
            "row 22, column 'date': '2023-02-30' is not a time": "2023-02-30",
            "row 22, column 'date': the time is missing": "",
            "rows 2 and 22 have the same time, 2023-01-01": "2023-01-01",
        }.items():
            self.assert_refused(pattern, table("date,load", [*rows[:20], [cell, 5], *rows[20:]]))
        foreign = table("date,load", [[f"{i}. Mär 2023", x] for i, x in enumerate(LOADS)])
        self.assert_refused("is not a time.*time=none", foreign)
        self.assert_clean(foreign, "--set=time=none")
        self.assert_refused("column 'Tag'.*is not a time", foreign.replace("date", "Tag"))

        # Sorting by either would turn a clean file around.
        countdown = table("days_left,load", [[60 - i, x] for i, x in enumerate(LOADS)])
        self.assert_refused("'days_left' may be times.*time=none", countdown)
        new_year = table("day,load", dated([day - timedelta(days=9) for day in DAYS], "%-j"))
        self.assert_refused("'day' may start again.*time=none", new_year)

    def test_a_measurement_is_not_taken_for_the_time(self):
        self.start()
        chance = random.Random(0)
        rows = [[chance.random(), chance.random(), i % 24, x] for i, x in enumerate(LOADS)]
        self.assert_clean(table("T,travel time,hour,load", rows))
        self.assertIn("no time column", self.log)

    def test_no_window_spans_a_gap(self):
        self.start()
        days = DAYS[:30] + [day + timedelta(days=20) for day in DAYS[30:]]
        cut = self.read_with("eval", table("date,load", dated(days)))
        self.assertIn("1 gap in time: from 2023-01-30 to 2023-02-20", self.log)
        self.assertEqual(cut["examples"], 52)
        rows = [*range(4, 30), *range(34, 60)]
        self.assertAlmostEqual(cut["baseline_mse"], baseline(LOADS, rows))
        self.assert_clean(table("date,load", dated(days)), "--set=max_gap=30")
        short = table("date,load", dated(days[:33]))
        self.assert_refused("has 3 since the gap from 2023-01-30", short, "predict")

    def test_weekends_and_daylight_saving_are_no_gaps(self):
        self.start()
        easter = (datetime(2023, 4, 7), datetime(2023, 4, 10))
        days = [datetime(2023, 3, 1) + timedelta(days=i) for i in range(99)]
        self.assert_clean(
            table("date,load", dated([d for d in days if d.weekday() < 5 and d not in easter]))
        )
        for night, shift in (datetime(2023, 10, 29, 3), -1), (datetime(2023, 3, 26, 2), 1):
            for minutes in 5, 60:
                times = [night + timedelta(minutes=minutes * i) for i in range(-30, 30)]
                local = [time + timedelta(hours=shift * (time >= night)) for time in times]
                self.assert_clean(table("time,load", dated(local, "%Y-%m-%d %H:%M")[::-1]))


class ForecastRowsTest(ForecastCase):
    def test_totals_are_not_data(self):
        self.start()
        rows, total = dated(DAYS), sum(LOADS)
        january, rest = sum(LOADS[:31]), sum(LOADS[31:])
        for content in (
            [*rows, ["", total], ["", round(total / 60, 1)]],
            [["Total:", total], *rows],
            [["", "kW"], *rows, ["Insgesamt", 1], ["Exported on 2 March 2023"]],
            [*rows[:31], ["Jan 2023 total", january], *rows[31:], ["", rest], ["", total]],
            [["", january], *rows[:31], ["", rest], *rows[31:]],
            [*rows, ["2023-03-02", total]],
            [*rows[:31], ["2023-01", january], *rows[31:], ["2023-02", rest], ["YTD 2023", total]],
        ):
            self.assert_clean(table("date,load", content))
            self.assertIn("leaving out", self.log)
        noted = [[*row, "total eclipse" if i == 9 else "average"] for i, row in enumerate(rows)]
        self.assert_clean(table("date,load,note", noted))

        bare = [[load] for load in LOADS]
        self.assert_clean(table("load", [*bare[:31], [january], *bare[31:], [rest], [], [total]]))
        named = [["x", load] for load in LOADS]
        self.assert_clean(table("name,load", [["Total", 1], *named, ["Average", 2]]))
        foot = [["Somme", total], ["Moyenne", round(total / 60, 1)], ["Max", max(LOADS)]]
        self.assert_clean(table("name,load", [*named, *foot]))
        self.assert_clean(table("name,load", [*named, ["", round(total / 60, 1)]]))
        self.assert_clean(table("load", [*bare[:31], ["load"], *bare[31:]]))

    def test_data_is_not_taken_for_a_total(self):
        self.start()
        counts = [1, 2, 1, 1, 1, 2, 8] + [i % 3 for i in range(53)]
        steady = [[*row, "total" if i % 7 else "none"] for i, row in enumerate(dated(DAYS))]
        for content in (
            table("load", [[count] for count in counts]),
            table("date,load", dated(DAYS, values=counts[::-1])),
            table("date,load", dated(DAYS, values=[*LOADS[:40], sum(LOADS[:40]), *LOADS[41:]])),
            table("date,load,cover", [[day, 1000, cover] for day, _, cover in steady]),
        ):
            self.assertEqual(self.read_with("eval", content)["examples"], 56)

    def test_a_missing_value_is_filled_from_the_past(self):
        self.start()
        holes = {0: "", 10: "NA", 11: "", 30: "#N/A", 59: "nan"}
        values = [holes.get(i, load) for i, load in enumerate(LOADS)]
        filled = list(LOADS)
        for i in sorted(holes)[1:]:
            filled[i] = filled[i - 1]
        targets = [row for row in range(5, 60) if row not in holes]
        forecast = self.read_with("predict", table("date,load", dated(DAYS, values=filled)))
        for content in (
            table("date,load", dated(DAYS, values=values)),
            table("load", [[value or '""'] for value in values]),
            table("load,note", [[value, ""] for value in values]),
        ):
            figures = self.read_with("eval", content)
            self.assertIn("5 missing values", self.log)
            self.assertEqual(figures["examples"], len(targets))
            self.assertAlmostEqual(figures["baseline_mse"], baseline(filled, targets))
            self.assertEqual(self.read_with("predict", content), forecast)
        blank = self.read_with("eval", table("load", [[value] for value in values]))
        self.assertEqual(blank, figures)

    def test_training_knows_nothing_of_later_rows(self):
        for run, later in ("a", LOADS[54:]), ("b", [9000] * 6):
            values = [*LOADS[:52], "NA", "NA", *later]
            self.write("load.csv", table("date,load", dated(DAYS, values=values)))
            self.result(*self.TRAIN, f"--out={run}")
        for file in "weights.safetensors", "model.fbs":
            self.assertEqual(self.read(f"a/{file}"), self.read(f"b/{file}"))

    def test_several_series(self):
        sites = {"A": LOADS, "B": [1000 * load for load in LOADS]}
        stacked = [[*row, site] for site in sites for row in dated(DAYS, values=sites[site])]
        self.write("load.csv", table("date,load,plant", stacked))
        self.refused("same time.*--set series=plant", "lmrun", *self.TRAIN, "--out=run")
        start = (*self.TRAIN, "--set=series=plant")
        trained = self.result(*start, "--out=run")
        expected = statistics.mean(baseline(loads, range(57, 60)) for loads in sites.values())
        self.assertAlmostEqual(trained["test_baseline_mse"], expected)

        totals = [[*row, "Total"] for row in dated(DAYS, values=[1001 * x for x in LOADS])]
        self.write("load.csv", table("date,load,plant", sorted(stacked + totals)[::-1]))
        self.result(*start, "--out=mixed")
        self.assertEqual(*(self.read(f"{r}/weights.safetensors") for r in ("run", "mixed")))

        new = [[*row, "C"] for row in dated(DAYS, values=[load / 100 for load in LOADS])]
        self.write("more.csv", table("date,load,plant", [*stacked, *new, ["2023-01-01", 1, "D"]]))
        done = execute(self.folder, "lmrun", "predict", "run", "--data=more.csv", "--json")
        forecasts = {x["series"]: x["forecast"] for x in map(json.loads, done.stdout.splitlines())}
        self.assertAlmostEqual(forecasts["A"], 344, delta=8)
        self.assertAlmostEqual(forecasts["B"] / 1000, forecasts["A"], places=3)
        self.assertAlmostEqual(forecasts["C"] * 100, 344, delta=8)
        self.assertEqual(done.returncode, 1)
        self.assertIn("has 1 of 'D', but a forecast needs the last 4", done.stderr)

        self.write("load.csv", table("load,store_id", [[x, i // 30] for i, x in enumerate(LOADS)]))
        self.refused("--set series=store_id", "lmrun", *self.TRAIN, "--out=other")
        rows = [[i // 2, "xy"[i % 2], load] for i, load in enumerate(LOADS)]
        self.write("load.csv", table("day,kind,load", rows))
        self.refused("--set series=kind", "lmrun", *self.TRAIN, "--out=other")
        rows = [[i % 30, i // 30, load] for i, load in enumerate(LOADS)]
        self.write("load.csv", table("t,kind,load", rows))
        self.refused("--set series=kind", "lmrun", *self.TRAIN, "--out=other")
        self.write("load.csv", table("kind,load", [["xy"[kind], load] for _, kind, load in rows]))
        self.refused("--set series=kind", "lmrun", *self.TRAIN, "--out=other")

    def test_stops_early_and_says_when_it_is_no_use(self):
        # What training teaches, a steady rise, ends just where validation starts.
        values = [4 * min(day, 53) for day in range(60)]
        self.write("load.csv", table("date,load", dated(DAYS, values=values)))
        log = self.ok("lmrun", *self.TRAIN, "--epochs=40", "--out=run").stderr
        self.assertLess(len(self.metrics()), 40)
        self.assertIn("warning: the model is worse than its baseline", log)
        self.write("load.csv", table("date,load", dated(DAYS, values=range(60))))
        self.assertNotIn("warning", self.ok("lmrun", *self.TRAIN, "--out=good").stderr)

    def test_honours_or_refuses_every_option(self):
        self.start()
        test = self.result("eval", "run", "--data=load.csv", "--split=90,5,5")
        self.assertEqual(test["examples"], 3)
        self.assertAlmostEqual(test["baseline_mse"], baseline(LOADS, range(57, 60)))
        for command, option in (
            ("eval", "--lowercase"),
            ("eval", "--train=load.csv"),
            ("eval", "--set=hidden=9"),
            ("predict", "--top=3"),
            ("predict", "--split=8,1,1"),
        ):
            words = (command, "run", "--data=load.csv", option)
            self.refused(f"{option.split('=')[0]}.* no effect", "lmrun", *words, status=2)
        self.refused("inputs=6", "lmrun", "eval", "run", "--data=load.csv", "--dim=inputs=6")
