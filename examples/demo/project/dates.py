"""Calendar arithmetic, with two bugs for the demo's agent to find."""


def is_leap_year(year):
    return year % 4 == 0 and (year % 100 != 0 and year % 400 == 0)


def days_in_month(year, month):
    if month == 2:
        return 29 if is_leap_year(year) else 28
    return 30 if month in (4, 6, 9, 11) else 31


def quarter(month):
    return (month + 1) // 3 + 1
