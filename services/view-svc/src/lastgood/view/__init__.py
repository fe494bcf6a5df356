"""Views, KPIs, monitors, dashboards, queries and receipts."""
