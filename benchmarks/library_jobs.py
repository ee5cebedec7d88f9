"""Twenty small jobs on a small project, a lending library. The prompts are tuned on them.

A question's judge is a pattern that the answer must match. An edit's judge is code that must run.
"""

from dataclasses import dataclass

FILES = {
    "README.md": "# Library\n\nLends books to members. Run the tests with `python test_library.py`.\n",
    "settings.py": """\
LOAN_DAYS = 21
MAX_LOANS = 4
FINE_PER_DAY = 0.35
MAX_FINE = 12.0
BRANCH = "Harbour Road"
""",
    "books.csv": """\
title,author,year
Emma,Jane Austen,1815
Dracula,Bram Stoker,1897
Middlemarch,George Eliot,1871
Kim,Rudyard Kipling,1901
""",
    "catalog.py": """\
import csv


def load_books(path="books.csv"):
    with open(path, encoding="utf-8") as file:
        return list(csv.DictReader(file))


def find_by_title(books, title):
    for book in books:
        if book["title"] == title:
            return book
    raise LookupError(title)


def oldest(books):
    return max(books, key=lambda book: int(book["year"]))
""",
    "loans.py": """\
from datetime import timedelta

import settings


def due_date(borrowed):
    return borrowed + timedelta(days=settings.LOAN_DAYS)


def can_borrow(open_loans):
    return open_loans <= settings.MAX_LOANS


def fine(days_late):
    return min(days_late * settings.FINE_PER_DAY, settings.MAX_FINE)
""",
    "members.py": """\
def card_number(number):
    return f"LIB-{number:05d}"


def greeting(name):
    return f"Welcom, {name}!"


def check_age(age):
    if age < 6:
        raise ValueError("too young for a card")
    return age
""",
    "report.py": """\
from catalog import load_books

books = load_books()
print("Books:", len(books))
print("Checksum:", sum(int(book["year"]) * len(book["title"]) for book in books) % 9973)
""",
    "stats.py": """\
def average(values):
    return sum(values) / len(values)


def share(part, whole):
    return round(100 * whole / part)


if __name__ == "__main__":
    print("Mean visits:", average([113, 257, 389, 641]) * 3)
""",
    "test_library.py": """\
import unittest

import catalog
import loans
import members
import stats


class LibraryTests(unittest.TestCase):
    def test_find(self):
        self.assertEqual(catalog.find_by_title(catalog.load_books(), "Kim")["year"], "1901")

    def test_fine(self):
        self.assertEqual(loans.fine(0), 0)
        self.assertTrue(loans.can_borrow(0))

    def test_members(self):
        self.assertIn("00007", members.card_number(7))
        self.assertEqual(members.check_age(30), 30)

    def test_average(self):
        self.assertEqual(stats.average([1, 3]), 2)


if __name__ == "__main__":
    unittest.main()
""",
}
# Every edit must leave these working.
STILL_WORKS = """
import unittest, catalog, loans, members, settings, stats, test_library
catalog.oldest, loans.due_date, members.greeting, stats.share, settings.BRANCH, settings.LOAN_DAYS
assert unittest.main(test_library, argv=["tests"], exit=False).result.wasSuccessful()
books = catalog.load_books()
"""


@dataclass(frozen=True)
class Job:
    name: str
    prompt: str
    answer: str = ""
    proof: str = ""


JOBS = [
    Job("loan-days", "For how many days can a book be borrowed?", answer=r"\b21\b"),
    Job(
        "author",
        "Which year does books.csv give for Dracula, and how many books does it list?",
        r"(?s)(?=.*1897).*\b(4|four)\b",
    ),
    Job("where-fine", "Which file defines the function fine?", answer=r"loans\.py"),
    Job("checksum", "Run report.py and tell me the checksum.", answer=r"\b6,?931\b"),
    Job("not-found", "Which exception does find_by_title raise for an unknown title?", "LookupError"),
    Job("set-loans", "Change MAX_LOANS to 6.", proof="assert settings.MAX_LOANS == 6"),
    Job(
        "typo",
        "Fix the spelling mistake in the greeting in members.py.",
        proof="assert members.greeting('A') == 'Welcome, A!'",
    ),
    Job(
        "oldest",
        "oldest() in catalog.py returns the newest book. Fix it.",
        proof="assert catalog.oldest(books)['title'] == 'Emma'",
    ),
    Job(
        "add-total",
        "Add a function total(values) to stats.py that returns their sum.",
        proof="assert stats.total([2, 5]) == 7",
    ),
    Job(
        "new-notes",
        "Create NOTES.txt with the text: Closed on Sundays",
        proof="assert 'Closed on Sundays' in open('NOTES.txt').read()",
    ),
    Job("fine-rate", "How much is the fine for each day that a book is late?", answer=r"0\.35|35 cents"),
    Job("branch", "What is the name of the library's branch?", answer="Harbour Road"),
    Job("where-card", "In which file is card_number defined?", answer=r"members\.py"),
    Job("visits", "What does stats.py print when you run it?", answer=r"\b1,?050\b"),
    Job("youngest", "What is the lowest age that check_age accepts?", answer=r"\b(6|six)\b"),
    Job(
        "set-fine",
        "Raise the largest possible fine to 20.",
        proof="assert loans.fine(1000) == 20 and loans.fine(1) == 0.35",
    ),
    Job(
        "prefix",
        "Card numbers should start with MEM- and not with LIB-. Change that.",
        proof="assert members.card_number(7) == 'MEM-00007'",
    ),
    Job(
        "share",
        "share(1, 4) in stats.py should give 25, but it gives 400. Fix it.",
        proof="assert (stats.share(1, 4), stats.share(3, 6)) == (25, 50)",
    ),
    Job(
        "add-titles",
        "Add a function titles(books) to catalog.py that returns a list of the books' titles.",
        proof="assert catalog.titles(books)[:2] == ['Emma', 'Dracula']",
    ),
    Job(
        "new-module",
        "Create shelves.py with a function shelf(title) that returns the title's first letter in upper case.",
        proof="import shelves; assert shelves.shelf('emma') == 'E'",
    ),
]
