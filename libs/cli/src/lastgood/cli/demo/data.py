"""The files and the SQL of the demo: a year at a small coffee roastery. All of it is made up."""

import random
from datetime import date, timedelta

REGIONS = ("North", "South", "East", "West")
PRODUCTS = (
    ("House blend 1 kg", 2400),
    ("Espresso roast 1 kg", 2650),
    ("Single origin 500 g", 1890),
    ("Decaf 500 g", 1475),
    ("Filter papers", 620),
    ("Hand grinder", 6900),
)
CUSTOMERS = [
    f"{first} {second}"
    for first in ("Harbour", "Old Mill", "Station", "Linden", "Corner", "Riverside")
    for second in ("Café", "Bakery", "Hotel", "Deli")
]
_ORDERS_HEADER = "order_id,order_date,customer_id,region,product,quantity,amount"

VIEWS = {
    "monthly_revenue": """\
select date_trunc('month', order_date)::date as month, sum(amount) as revenue
from orders
group by month
order by month""",
    "revenue_by_region": """\
select customers.region, sum(amount) as revenue
from orders
join customers using (customer_id)
group by customers.region
order by revenue desc""",
    "costs_by_category": """\
select category, sum(cost) as cost
from expenses
group by category
order by cost desc""",
}
FIRST_MONTHLY_REVENUE = VIEWS["monthly_revenue"].replace("orders", "orders\nwhere product <> 'Filter papers'")
KPIS = {
    "Revenue last month": "select arg_max(revenue, month) from monthly_revenue",
    "Top region": "select max(revenue) from revenue_by_region",
    "Costs this year": "select sum(cost) from costs_by_category",
    "Customers": "select count(*) from customers",
}
# With `monthly_revenue`, the Sales dashboard. It reads only `orders`, so mending that makes it current.
SALES_KPIS = {
    "Revenue": "select sum(revenue) from monthly_revenue",
    "Units sold": "select sum(quantity) from orders",
}

MONTH_END_CLOSE = [
    {
        "name": "revenue",
        "kind": "sql",
        "code": """\
select date_trunc('month', order_date)::date as month, sum(amount) as revenue
from orders
group by month
order by month""",
    },
    {
        "name": "costs",
        "kind": "sql",
        "code": """\
select month, sum(cost) as costs
from expenses
group by month
order by month""",
    },
    {
        "name": "profit",
        "kind": "python",
        "code": """\
import polars as pl


def run(inputs):
    months = inputs["revenue"].join(inputs["costs"], on="month").sort("month")
    return months.with_columns(profit=pl.col("revenue") - pl.col("costs"))
""",
        "inputs": ["revenue", "costs"],
    },
]
SALES_COMMISSION = [
    {
        "name": "sales_by_customer",
        "kind": "sql",
        "code": """\
select customer_id, sum(amount) as sales
from orders
group by customer_id
order by sales desc""",
    },
    {
        "name": "sales_by_region",
        "kind": "sql",
        "code": """\
select customers.region, sum(sales) as sales
from sales_by_customer
join customers using (customer_id)
group by customers.region
order by sales desc""",
    },
    {
        "name": "commission",
        "kind": "sql",
        "code": """\
select region, round(sales * 0.02, 2) as commission
from sales_by_region
order by commission desc""",
    },
]

ORDERS_TO_INVOICE = {
    "kind": "pipeline",
    "version": "1.0",
    "nodes": [
        {"id": "all_orders", "kind": "source", "table": "orders"},
        {
            "id": "add_tax",
            "kind": "transform",
            "input": "all_orders",
            "sql": "select order_id, order_date, product, quantity, round(amount * 1.2, 2) as gross from all_orders",
        },
        {
            "id": "invoice_rules",
            "kind": "validate",
            "input": "add_tax",
            "rules": [
                {"id": "within_credit_limit", "check": "gross <= 4600"},
                {"id": "fits_one_pallet", "check": "quantity < 60"},
            ],
            "quarantine": {"table": "dlq.orders"},
            "maxFailedPercent": 10,
        },
        {"id": "to_invoice", "kind": "target", "input": "invoice_rules", "table": "invoice_lines"},
    ],
}

WEB_SHOP = """
create table web_orders (id integer primary key, amount decimal(10, 2), changed_at timestamp);
create table subscriptions (id integer primary key, plan text, changed_at timestamp);
create table coupons (code text, percent integer);
with recursive numbers(n) as (select 1 union all select n + 1 from numbers limit 400)
insert into web_orders select n, (1475 + n * 731 % 9000) / 100.0, datetime('now', (n - 410) || ' hours') from numbers;
update web_orders set amount = 'refunded' where id = 217;
insert into subscriptions select id, 'Monthly', changed_at from web_orders limit 30;
insert into coupons values ('WELCOME', 10);
"""
WEB_SHOP_LATER = """
insert into web_orders values (401, 26.50, datetime('now')), (402, 69.00, datetime('now'));
update subscriptions set plan = 'Weekly', changed_at = datetime('now') where id <= 3;
drop table coupons;
"""
WEB_SHOP_TABLES = [
    {"name": "web_orders", "loadType": "incremental", "cursor": "changed_at"},
    {"name": "subscriptions", "loadType": "scd2", "cursor": "changed_at"},
    {"name": "coupons"},
]


def customers(region_header: str = "region") -> str:
    rows = [
        f"{number},{name},{REGIONS[number % 4]},{1000 + number * 373:05}"
        for number, name in enumerate(CUSTOMERS, 1)
    ]
    return _csv(f"customer_id,customer,{region_header},postcode", rows)


def orders(today: date, months_ago: int = 1) -> str:
    """The export of all orders so far, as it was at the start of that month.

    Three rows can't be read: a date that doesn't exist, a letter in an amount, and a decimal comma.
    """
    rows = _orders(today, months_ago)
    # The latest February that the orders cover, so that mending it adds no month.
    rows[212][1] = f"{_month(today, 3).year}-02-30"
    rows[440][6] = rows[440][6][:-1] + "O"
    rows[603][6] = rows[603][6].replace(".", ",")
    return _csv(_ORDERS_HEADER, [",".join(row) for row in rows])


def orders_in_cents(today: date) -> str:
    """This month's export. Every row can be read, and every amount is a hundred times too large."""
    return _csv(_ORDERS_HEADER, [",".join(row).replace(".", "") for row in _orders(today, 0)])


def _orders(today: date, months_ago: int) -> list[list[str]]:
    """There were 1,500 a month ago."""
    chance = random.Random(7)
    first, end = _month(today, 13), _month(today, months_ago)
    days = (_month(today, 1) - first).days
    rows: list[list[str]] = []
    while (day := first + timedelta(int(days * (len(rows) / 1500) ** 0.85))) < end:
        customer, quantity = chance.randint(1, len(CUSTOMERS)), chance.randint(4, 60)
        product, cents = chance.choice(PRODUCTS)
        amount = "{}.{:02}".format(*divmod(cents * quantity, 100))
        rows.append(
            [
                str(10_001 + len(rows)),
                str(day),
                str(customer),
                REGIONS[customer % 4],
                product,
                str(quantity),
                amount,
            ]
        )
    return rows


def expenses(today: date) -> str:
    chance = random.Random(11)
    costs = (
        ("Green coffee", 38_000),
        ("Wages", 29_000),
        ("Rent", 6_500),
        ("Shipping", 5_200),
        ("Energy", 2_900),
    )
    rows = []
    for months_ago in range(12, 0, -1):
        rows += [
            f"{_month(today, months_ago)},{name},{usual * chance.uniform(0.9, 1.1):.2f}"
            for name, usual in costs
        ]
    return _csv("month,category,cost", rows)


def _month(today: date, months_ago: int) -> date:
    year, month = divmod(today.year * 12 + today.month - 1 - months_ago, 12)
    return date(year, month + 1, 1)


def _csv(header: str, rows: list[str]) -> str:
    return "\n".join([header, *rows]) + "\n"
