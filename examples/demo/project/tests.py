import unittest

import dates


class Dates(unittest.TestCase):
    def test_leap_years(self):
        years = [1900, 2000, 2023, 2024, 2100]
        self.assertEqual([year for year in years if dates.is_leap_year(year)], [2000, 2024])

    def test_month_lengths(self):
        lengths = [dates.days_in_month(2023, month) for month in range(1, 13)]
        self.assertEqual(lengths, [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])

    def test_quarters(self):
        quarters = [dates.quarter(month) for month in range(1, 13)]
        self.assertEqual(quarters, [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4])
