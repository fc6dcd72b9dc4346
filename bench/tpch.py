"""The 22 TPC-H queries: their text from the tpchgen crate, with the specification's validation parameters.

The queries are the Transaction Processing Performance Council's. Timings from them are not audited TPC results.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

MANIFEST = '[package]\nname = "q"\nedition = "2021"\n[lib]\npath = "q.rs"\n[dependencies]\ntpchgen = "=4.0.0"\n'
PARAMETERS = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|0.0001",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
]
ROW_LIMITS = {2: 100, 3: 10, 10: 20, 18: 100, 21: 100}


def crate_source() -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Cargo.toml").write_text(MANIFEST)
        metadata = json.loads(subprocess.check_output(["cargo", "metadata", "-q", "--format-version=1"], cwd=folder))
    manifest = next(package["manifest_path"] for package in metadata["packages"] if package["name"] == "tpchgen")
    return (Path(manifest).parent / "src/q_and_a/queries.rs").read_text()


def query(number: int, template: str) -> str:
    values = PARAMETERS[number - 1].split("|")
    sql = re.sub(r":(\d+)", lambda match: values[int(match[1]) - 1], " ".join(template.split()))
    # Engines differ on views and on an interval's precision, so those become what all of them read.
    sql = re.sub(r"create view (.*?) as (.*?); (.*?); drop view.*", r"with \1 as (\2) \3", sql)
    sql = sql.replace("revenue:s", "revenue").replace("day (3)", "day").rstrip(";")
    return sql + (f" limit {ROW_LIMITS[number]}" if number in ROW_LIMITS else "")


def queries() -> list[tuple[str, str]]:
    templates = re.findall(r'const Q(\d+): &str = r#"(.*?)"#;', crate_source(), re.S)
    return [(f"q{int(number):02}", query(int(number), template)) for number, template in templates]
