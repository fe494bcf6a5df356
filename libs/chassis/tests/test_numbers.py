from decimal import Decimal

import pytest

from lastgood.chassis.numbers import about, plain, short, written


@pytest.mark.parametrize(
    ("write", "value", "said"),
    [
        (written, 12_345_678_967.0, "12,345,678,967"),
        (written, 12_345_678_967.25, "12,345,678,967.25"),
        (written, 9_007_199_254_740_991.0, "9,007,199,254,740,991"),
        (written, 0.1 + 0.2, "0.3"),
        (written, 1e21, "1,000,000,000,000,000,000,000"),
        (written, "123456789012345678901234567890.10", "123,456,789,012,345,678,901,234,567,890.10"),
        (written, float("inf"), "inf"),
        (plain, 1.2e-7, "0.00000012"),
        (plain, Decimal("0E-8"), "0.00000000"),
        (plain, "1e5", "1e5"),
        (about, 0.000012345, "0.0000123"),
        (about, 1_213_457.4, "1,213,457"),
        (short, 12_345_678_967, "12.3B"),
        (short, -999_999, "-1M"),
        (short, 0.0, "0"),
        (short, 2.5e-7, "0.00000025"),
    ],
)
def test_a_number_is_written_with_no_exponent(write, value, said):
    assert write(value) == said
