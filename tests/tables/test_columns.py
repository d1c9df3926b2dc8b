"""A column gives its right values, or an error that names the option; in training and after."""

from datetime import date

import numpy as np
import pytest
from sheets import column, days

from secure_vfl import DataError
from secure_vfl.tables.features.encoders import Category, Quantity
from secure_vfl.tables.spelling.levels import matched

MANY = range(20, 40)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        ("1.250|3.500|7.125", {}, [1.25, 3.5, 7.125]),
        ("2|3.125|1.375", {}, [2, 3.125, 1.375]),
        ("0|4.500|2.125|7.031|999", {}, [0, 4.5, 2.125, 7.031, 999]),
        ("1|1,5|2|2,5|5", {}, [1, 1.5, 2, 2.5, 5]),
        ("1|2|3|1,2|2,3", {"beside": ["0,25|1|1|1|1"]}, [1, 2, 3, 1.2, 2.3]),
        ("1|4|1.125|2.375", {}, [1, 4, 1.125, 2.375]),
        ("70 kg|71 KG|72", {}, [70, 71, 72]),
        ("1 inch|2 inches", {}, [1, 2]),
        ("0|0|15%", {}, [0, 0, 0.15]),
        ("4500|4.500", {}, [4500, 4.5]),
        ("850|4.500|1.200.000", {}, [850, 4500, 1200000]),
        ("850|4.500", {"beside": ["0,5|1"]}, [850, 4500]),
        ("850|4.500", {"beside": ["0.5|1"]}, [850, 4.5]),
        ("850|4.500", {"decimal_mark": ","}, [850, 4500]),
        ("4.500|0.500", {"separator": ";"}, [4.5, 0.5]),
        ("1 year|2 years|3 Years", {}, [1, 2, 3]),
        ("$5|USD 6|7", {}, [5, 6, 7]),
        ("|".join(f"{k}kg" for k in MANY), {}, [*MANY]),
        ("1e-3|-2E+2|+.5|٣", {}, [0.001, -200, 0.5, 3]),
        ("0.1234567890123456789|1", {}, [0.1234567890123456789, 1]),
        ([6.096, "1,5", 3], {"decimal_mark": ","}, [6.096, 1.5, 3]),
        ([0.15, "20%"], {}, [0.15, 0.2]),
    ],
)
def test_numbers(cells, options, values):
    assert column(cells, **options).values.tolist() == values


@pytest.mark.parametrize(
    ("cells", "options", "dates"),
    [
        ("2016-10|2014-03", {}, ["2016-10-01", "2014-03-01"]),
        ("10/2016|3/2014", {}, ["2016-10-01", "2014-03-01"]),
        ("Oct 2016|March 2014", {}, ["2016-10-01", "2014-03-01"]),
        ("2016Q4|Q1 2014", {}, ["2016-10-01", "2014-01-01"]),
        ("2021-W01|2020-W53", {}, ["2021-01-04", "2020-12-28"]),
        ("05MAR2024|29FEB2020", {}, ["2024-03-05", "2020-02-29"]),
        ("15.03.24|02.11.23", {}, ["2024-03-15", "2023-11-02"]),
        ("01.02.24|01.03.24", {}, ["2024-02-01", "2024-03-01"]),
        ("01.02.2024|03.04.2024", {"date_order": "month-first"}, ["2024-01-02", "2024-03-04"]),
        ("12/31/99|01/15/30", {}, ["1999-12-31", "2030-01-15"]),
        ("29-Aug-62|12-May-04", {"first_year": 1930}, ["1962-08-29", "2004-05-12"]),
        ("24-03-15|23-11-02", {"date_order": "year-first"}, ["2024-03-15", "2023-11-02"]),
        ("20240131|20231102", {"kind": "date"}, ["2024-01-31", "2023-11-02"]),
        ([20240131, 20231102.0], {"kind": "date"}, ["2024-01-31", "2023-11-02"]),
        ("Oct-16|Mar-14", {"kind": "date"}, ["2016-10-01", "2014-03-01"]),
        ("09FEB2023:19:08:07|09feb23 19:08:07", {}, ["2023-02-09 19:08:07"] * 2),
        (
            "2023-02-09 13:00 CET|2023-07-09 05:00:00 PDT",
            {},
            ["2023-02-09 12:00", "2023-07-09 12:00"],
        ),
        (
            "2023-02-09T13:00+01:00[Europe/Paris]|2023-02-09 12:00:00 +0000 UTC",
            {},
            ["2023-02-09 12:00"] * 2,
        ),
        (
            "Thu Feb  9 13:00:00 CET 2023|Thu, 09 Feb 2023 12:00:00 GMT",
            {},
            ["2023-02-09 12:00"] * 2,
        ),
        ("2023-02-09-12.00.00.000000|09-FEB-2023 12.00.00 PM", {}, ["2023-02-09 12:00"] * 2),
        ("Feb  9 2023  6:00PM|09/Feb/2023:19:00:00 +0100", {}, ["2023-02-09 18:00"] * 2),
        ("02/01/20|30/03/21|17/07/22", {}, ["2020-01-02", "2021-03-30", "2022-07-17"]),
        ([date(1945, 2, 1), "13/01/2020"], {}, ["1945-02-01", "2020-01-13"]),
    ],
)
def test_dates(cells, options, dates):
    read = column(cells, **options)
    assert (read.kind, read.values.tolist()) == ("date", pytest.approx(days(*dates), abs=1e-9))


@pytest.mark.parametrize(
    "cells",
    [
        "2009-10|2010-11|2011-12",
        "1 day|1 week|1 month",
        "16GB|32GB|64GB",
        "1234-05|4321-11",
        "E11|E11.0",
        "1|2|3|1,2|1,2,3",
        "9007199254740992|9007199254740993",
        [2**60, 2**60 + 1],
        [True, False],
    ],
)
def test_levels(cells):
    read = column(cells)
    assert read.kind == "category" and len(read.levels) == len(read.values)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ("850|4.500", {}, "two ways.*`decimal_mark"),
        ("850|4.512", {}, "two ways"),
        ("0|4.500|12.000", {}, "two ways"),
        ("11 months|12|64", {}, "line 2.*mixes units"),
        ("4.6 Bn|4.7 Bn|675900", {}, "line 4.*mixes units"),
        ("1.051|4.512", {"separator": ";"}, "two ways"),
        ("1.051 €|4.512 €", {}, "two ways"),
        ("1,051|4,512", {}, "two ways"),
        (
            "1.051|4.512",
            {"beside": ["0.5|1"], "decimal_mark": ",", "shared": ("decimal_mark",)},
            "contradict",
        ),
        ("5 kg|6 kg|7 lb", {}, "line 4.*mixes units"),
        ("$5|$6|€7", {}, "mixes units"),
        ("5%|6%|0.07", {}, "mixes units"),
        ("5 k|6 k|800", {}, "mixes units"),
        ("|".join(f"{k}{['kg', 'g', 'lb'][k % 3]}" for k in MANY), {}, "mixes units"),
        ("29-Aug-62|12-May-77", {}, "either century.*`first_year"),
        ("29-Aug-40|12-May-70", {}, "either century"),
        ("1.2.10|2.2.10", {}, "a date or a code.*`categorical"),
        ("10-11-12|20-11-12|30-11-12", {}, "a date or a code|begin with its year"),
        ("24-03-15|23-11-02|24-01-30", {}, "begin with its year"),
        ("85-03-15|73-11-02", {}, "begin with its year"),
        ("18-07-09|13-03-14|22-04-02", {}, "begin with its year"),
        ("02/07/01|28/03/30|15/04/12", {}, "begin with its year"),
        ("1|2|3|1,2|2,3", {}, "a decimal, or a list"),
        ("12|40|65+", {}, "line 4.*a sign such as"),
        ("Oct-16|Mar-14", {}, "a month with its year"),
        (
            "01/02/2024|03/04/2024",
            {"beside": ["01/13/2024|"], "date_order": "day-first", "shared": ("date_order",)},
            "contradict",
        ),
        ("1|2|#DIV/0!", {}, "line 4.*a spreadsheet's error"),
        ("a|b|#REF!", {}, "a spreadsheet's error"),
        ([1.5, 2.5, date(2024, 3, 1)], {}, "line 4.*not a number"),
        ([date(2024, 3, 1), date(2024, 3, 2), 45000], {}, "line 4.*not a date"),
        ([2.0**60, 2.0**61], {"kind": "category"}, "lost its last digits"),
    ],
)
def test_two_readings_are_named(cells, options, message):
    with pytest.raises(DataError, match=message):
        column(cells, **options)


def as_trained(training, new, trained_with, options):
    first = column(training, name=options.get("name", "v"), **trained_with)
    return column(new, first.kind, first.style, **options).values.tolist()


COMMA, DAY_FIRST = {"decimal_mark": ","}, "13/01/2020|14/02/2021"


@pytest.mark.parametrize(
    ("training", "trained_with", "new", "options", "values"),
    [
        ("850|4.500", COMMA, "4.500", {}, [4500]),
        ("850|4.500", COMMA, "4500.0", {}, [4500]),
        ("850|4.500", COMMA, "4,500.00", {}, [4500]),
        ("850|4.500", COMMA, [4.5], {}, [4.5]),
        ("850|4.500", COMMA, "4.500", {"decimal_mark": "."}, [4.5]),
        ("1,5|7,25", {}, "4,500", {}, [4.5]),
        ("1.5|7.25", {}, "4.500", {}, [4.5]),
        ("1,500.5|7,250", {}, "4,500", {}, [4500]),
        ("70 kg|80 kg", {}, "75", {}, [75]),
        ("70|80", {}, "75 kg", {"name": "mass (kg)"}, [75]),
        ("70|80", {}, "$75", {}, [75]),
        ("15%|20%", {}, [0.17], {}, [0.17]),
        ("0.15|0.2", {}, "17%", {}, [0.17]),
        ("0|1", {}, [True, False], {}, [1, 0]),
        ("0|1", {}, "yes|FALSE|1", {}, [1, 0, 1]),
        ("1|19", {}, "3.125", {}, [3.125]),
        ("10/24/2021", {}, "03.04.2021", {}, days("2021-04-03")),
        (DAY_FIRST, {}, "03/04/2021", {}, days("2021-04-03")),
        (DAY_FIRST, {}, "04/23/2021|04/03/2021", {}, days("2021-04-23", "2021-04-03")),
        (DAY_FIRST, {}, "20210403", {}, days("2021-04-03")),
        ("1945-01-01|1999-01-01", {}, "29-Aug-62", {}, days("1962-08-29")),
    ],
)
def test_a_model_reads_as_it_did(training, trained_with, new, options, values):
    assert as_trained(training, new, trained_with, options) == values


@pytest.mark.parametrize(
    ("training", "trained_with", "new", "options"),
    [
        ("850|4.500", COMMA, "4,500", {}),
        ("850|4.500", COMMA, "4.500", {"beside": ["0.5"]}),
        ("850|4500", {}, "4.500", {}),
        ("0|4500", {}, "4.512", {}),
        ("1,5|7000,25", {}, "4.500", {}),
        ("1.5|7000.25", {}, "4,500", {}),
        ("850.5|7000.25", {}, "4.500", {}),
        ("5.25|14529.75", {}, "4.500|850", {}),
        ("5.25|14529.75", {}, "4.512", {"separator": ";"}),
        ("5,25|14529,75", {"separator": ";"}, "4,512", {}),
        (DAY_FIRST, {}, "23-11-13", {}),
        ("21-10-24", {"date_order": "year-first"}, "11/12/23", {}),
        ("70 kg|80 kg", {}, "154 lb", {}),
        ("70|80", {}, "154 lb", {}),
        ("$70|$80", {}, "€75", {}),
        ("15%|20%", {}, "17", {}),
        ("15%|20%", {}, [17], {}),
        ("15|20", {}, "17%", {}),
        ("15 k|20 k", {}, "17000", {}),
        ("2020-01-13|2021-02-14", {}, "03/04/2021", {}),
        (DAY_FIRST, {}, "03/04/2021", {"beside": ["01/13/2021"]}),
        (DAY_FIRST, {}, [44289], {}),
    ],
)
def test_or_names_the_column(training, trained_with, new, options):
    with pytest.raises(DataError, match="line 2, column 'v'"):
        as_trained(training, new, trained_with, options)


@pytest.mark.parametrize(
    ("known", "levels", "meant"),
    [
        ("no|yes", "Y|N|TRUE|0|maybe", ["yes", "no", "yes", "no", None]),
        ("F|M", "m|f|0|no", ["M", "F", None, None]),
        ("A|a|B", "a|b", ["a", "B"]),
        ("A|A+", "A-|a+", [None, "A+"]),
        (
            "New York|Zürich",
            "new_york|NEW-YORK|Zurich|York",
            ["New York", "New York", "Zürich", None],
        ),
        ("01|02|1.5", "1|2.00|1,5", ["01", "02", "1.5"]),
        ("01|1|2", "001", [None]),
        ("1-5|15", "1 - 5|15.0", ["1-5", "15"]),
        ("2024-01-13|2024-02-14", "13/01/2024", ["2024-01-13"]),
        ("(empty)|yes", "no|N/A|Y|x", ["(empty)", "(empty)", "yes", None]),
        ("(empty)|no", "N|yes", ["no", "(empty)"]),
        ("E11|E12", "E11.0", ["E11"]),
        ("(empty)|x", "no|X", ["(empty)", "x"]),
    ],
)
def test_a_level_in_another_spelling(known, levels, meant):
    assert matched(levels.split("|"), known.split("|")) == meant


@pytest.mark.parametrize(
    ("cells", "encoder"),
    [("x||x|", Category), ("1||1|", Quantity), ([True, None, True, None], Category)],
)
def test_a_tick_or_a_blank_is_a_feature(cells, encoder):
    (values,) = encoder.fit("v", read := column(cells)).raw(read)
    assert values.tolist() == [1, 0, 1, 0]


def test_a_person_with_many_rows_is_no_support():
    people, rare = np.array([0] * 6 + [*range(1, 15)]), "|".join("1" * 6 + "0" * 14)
    for encoder, kind in [(Quantity, "number"), (Category, "category")]:
        fitted = encoder.fit("v", read := column(rare, kind))
        assert fitted.supported(read, 5) and not fitted.supported(read, 5, people)


@pytest.mark.parametrize(
    ("name", "training", "new"),
    [("price_usd", "1|2", "€4"), ("height in cm", "1|2", "4 in"), ("rate (%)", "0.1|0.9", "0.5%")],
)
def test_a_columns_name_may_show_that_its_unit_was_another(name, training, new):
    with pytest.raises(DataError, match="another unit"):
        as_trained(training, new, {}, {"name": name})


def test_a_level_that_pandas_empties_is_still_that_level():
    fitted = Category.fit("v", column("None|Basic|Gold|Gold"))
    assert fitted.codes(column("|Gold|None")).tolist() == [2, 1, 2]


def test_an_answer_of_one_letter_ignores_its_case():
    assert column("Y|n|y|N").values.tolist() == [1, 0, 1, 0]
