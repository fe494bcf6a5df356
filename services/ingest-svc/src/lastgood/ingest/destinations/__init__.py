"""Delivery to a warehouse: rows go into a staging table, and then one atomic step makes them the table's."""
