"""How results and diffs look in a terminal and in a notebook."""

from html.parser import HTMLParser
from textwrap import dedent

MARKUP = '</table><img src=x onerror="a()">&amp;'


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_result_as_text(db):
    db.sql("INSERT INTO price VALUES (40, '抹茶\\n\x1b[2J', 5)")
    assert repr(db.table("price")) == dedent("""\
        id  item           cents
        --  -------------  -----
         1  tea              300
         2  cake             450
         3  soup           NULL
        40  抹茶\\n\\x1b[2J      5
        4 rows and 3 columns""")
    assert repr(db.sql("DELETE FROM price WHERE id = 1")) == "1 row affected"


def test_a_diff_as_text(db):
    assert repr(db.diff()) == "no changes"
    db.sql("""UPDATE price SET cents = 400 WHERE id = 2; DELETE FROM price WHERE id = 1;
        ALTER TABLE price ADD `commit` INT; INSERT INTO price VALUES (4, 'pie', 500, 7); CREATE TABLE empty (a INT)""")
    assert repr(db.diff()) == dedent("""\
        empty (new table)
        0 rows added, 0 modified, 0 removed

        price (schema changed)
           id  item  cents      commit
        -  --  ----  ---------  ------
        -   1  tea         300  NULL
        ~   2  cake  450 → 400  NULL
        +   4  pie         500       7
        1 row added, 1 modified, 1 removed""")


def test_renamed_and_dropped_tables_say_so(db):
    db.sql("RENAME TABLE price TO cost")
    assert repr(db.diff()).startswith("cost (renamed from price)\n")
    db.sql("DROP TABLE cost")
    assert Page(db.diff()).texts[0] == "price (dropped)"
    assert Page(db.diff()).texts[-1] == "0 rows added, 0 modified, 3 removed"


def test_only_the_start_of_a_large_result_is_drawn(large):
    result = large.sql("SELECT i, repeat('a', 500) AS long_text FROM n")
    texts = Page(result).texts
    assert texts[-3:] == ["19", "a" * 79 + "…", "the first 20 of more than 10,000 rows and 2 columns"]
    assert result.to_arrow()["i"].to_pylist() == list(range(50_000))
    assert Page(large.diff()).texts[-1] == "50,000 rows added, 0 modified, 0 removed; the first 20 are shown"


def test_markup_in_names_and_cells_stays_text(db):
    db.sql(f"CREATE TABLE `{MARKUP}` (id INT PRIMARY KEY, `{MARKUP}` TEXT)")
    db.sql(f"INSERT INTO `{MARKUP}` VALUES (1, ?), (2, ?), (3, NULL)", [MARKUP, MARKUP])
    db.commit("Markup")
    db.sql(f"UPDATE `{MARKUP}` SET `{MARKUP}` = IF(id = 3, ?, NULL), id = IF(id = 2, 4, id)", [MARKUP])
    ours = {"div", "p", "b", "i", "table", "thead", "tbody", "tr", "th", "td", "del", "ins"}
    for shown, copies in [(db.table(MARKUP), 2), (db.diff(), 5)]:
        page = Page(shown)
        assert (page.tags - ours, page.texts.count(MARKUP)) == (set(), copies)
