"""A small table whose totals are easy to check by eye."""

ORDERS = "id,region,amount\n1,North,10.50\n2,North,20.00\n3,South,30.00\n4,South,40.00\n5,West,50.00\n"
TOTAL = "150.50"

MORE_ORDERS = ORDERS + "6,West,100.00\n"
MORE_TOTAL = "250.50"

WITH_A_BAD_ROW = ORDERS + "6,West\n"
WITHOUT_AMOUNT = "id,region\n1,North\n2,South\n"
