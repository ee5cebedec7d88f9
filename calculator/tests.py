import unittest

from pkg.calculator import Calculator


class TestCalculator(unittest.TestCase):
    def setUp(self):
        self.calculator = Calculator()

    def test_addition(self):
        self.assertEqual(self.calculator.evaluate("3 + 5"), 8)

    def test_subtraction(self):
        self.assertEqual(self.calculator.evaluate("10 - 4"), 6)

    def test_multiplication(self):
        self.assertEqual(self.calculator.evaluate("3 * 4"), 12)

    def test_division(self):
        self.assertEqual(self.calculator.evaluate("7 / 2"), 3.5)

    def test_multiplication_comes_before_addition(self):
        self.assertEqual(self.calculator.evaluate("3 * 4 + 5"), 17)

    def test_all_four_operators(self):
        self.assertEqual(self.calculator.evaluate("2 * 3 - 8 / 2 + 5"), 7)

    def test_blank_input(self):
        self.assertIsNone(self.calculator.evaluate("  "))

    def test_bad_token(self):
        with self.assertRaises(ValueError):
            self.calculator.evaluate("3 $ 5")

    def test_too_few_operands(self):
        with self.assertRaises(ValueError):
            self.calculator.evaluate("3 +")


if __name__ == "__main__":
    unittest.main()
