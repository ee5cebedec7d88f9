"""Ten small jobs on a bakery's scripts. They give the score, so never tune a prompt on them."""

from benchmarks.library_jobs import Job

FILES = {
    "README.md": "# Bakery\n\nTakes orders and prints bills. Run the tests with `python test_bakery.py`.\n",
    "shop.py": """\
OPENING_HOUR = 7
CLOSING_HOUR = 18
DELIVERY_FEE = 4.75
FREE_DELIVERY_FROM = 40
STREET = "Mill Lane"
""",
    "prices.csv": "item,price\nbaguette,2.40\ncroissant,1.90\nrye loaf,4.10\nlemon tart,3.60\n",
    "menu.py": """\
import csv


def load_prices(path="prices.csv"):
    with open(path, encoding="utf-8") as file:
        return {row["item"]: float(row["price"]) for row in csv.DictReader(file)}


def cheapest(prices):
    return min(prices, key=prices.get)
""",
    "orders.py": """\
import shop


def order_code(number):
    return f"ORD-{number:04d}"


def check_quantity(quantity):
    if quantity > 48:
        raise ValueError("too many for one order")
    return quantity


def delivery_cost(total):
    return 0 if total >= shop.FREE_DELIVERY_FROM else shop.DELIVERY_FEE
""",
    "bills.py": """\
def with_discount(total, percent):
    return total + total * percent / 100


def footer():
    return "Thank you, and see you soon."
""",
    "dough.py": """\
def water_for(flour):
    return flour * 68 // 100


def salt_for(flour):
    return flour * 2 // 100


if __name__ == "__main__":
    print("Batch weight:", sum(flour + water_for(flour) + salt_for(flour) for flour in (850, 1300, 475)))
""",
    "test_bakery.py": """\
import unittest

import bills
import dough
import menu
import orders


class BakeryTests(unittest.TestCase):
    def test_menu(self):
        self.assertEqual(menu.cheapest(menu.load_prices()), "croissant")

    def test_orders(self):
        self.assertIn("0012", orders.order_code(12))
        self.assertEqual(orders.check_quantity(3), 3)
        self.assertEqual(orders.delivery_cost(500), 0)

    def test_bills(self):
        self.assertEqual(bills.with_discount(20, 0), 20)

    def test_dough(self):
        self.assertEqual((dough.water_for(100), dough.salt_for(100)), (68, 2))


if __name__ == "__main__":
    unittest.main()
""",
}
# Every edit must leave these working.
STILL_WORKS = """
import unittest, bills, dough, menu, orders, shop, test_bakery
bills.footer, shop.STREET, shop.OPENING_HOUR, shop.CLOSING_HOUR, shop.DELIVERY_FEE
assert unittest.main(test_bakery, argv=["tests"], exit=False).result.wasSuccessful()
"""

JOBS = [
    Job("fee", "How much does a delivery cost for a small order?", answer=r"4\.75"),
    Job("street", "In which street is the bakery?", answer="Mill Lane"),
    Job("where-footer", "Which file has the function footer?", answer=r"bills\.py"),
    Job("batch", "What batch weight does dough.py print?", answer=r"\b4,?462\b"),
    Job("most", "What is the largest quantity that check_quantity accepts?", answer=r"\b48\b"),
    Job(
        "closing",
        "We now close at 20. Update the code.",
        proof="assert (shop.OPENING_HOUR, shop.CLOSING_HOUR) == (7, 20)",
    ),
    Job(
        "code",
        "Order codes should begin with BAK- instead of ORD-.",
        proof="assert orders.order_code(12) == 'BAK-0012'",
    ),
    Job(
        "discount",
        "with_discount(200, 10) in bills.py should give 180, but it gives 220. Fix it.",
        proof="assert (bills.with_discount(200, 10), bills.with_discount(50, 50)) == (180, 25)",
    ),
    Job(
        "add-dearest",
        "Add a function most_expensive(prices) to menu.py that returns the item with the highest price.",
        proof="assert menu.most_expensive(menu.load_prices()) == 'rye loaf'",
    ),
    Job(
        "new-boxes",
        "Create boxes.py with a function full_boxes(rolls) that returns how many boxes of six they fill.",
        proof="import boxes; assert (boxes.full_boxes(12), boxes.full_boxes(30)) == (2, 5)",
    ),
]
